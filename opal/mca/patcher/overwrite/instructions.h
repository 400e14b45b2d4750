/* The machine code of a patch: a short jump at the function's entry, to a nearby stub that can jump anywhere. */
#ifndef OPAL_MCA_PATCHER_OVERWRITE_INSTRUCTIONS_H
#define OPAL_MCA_PATCHER_OVERWRITE_INSTRUCTIONS_H

#include "opal/util/base.h"

enum { STUB_BYTES = 16 };

#if defined(__aarch64__)

enum { JUMP_BYTES = 4, JUMP_REACH = 120 << 20 };

static inline uint32_t instruction_at(const unsigned char *code)
{
    uint32_t word;
    memcpy(&word, code, sizeof word);
    return word;
}

/* An indirect call must still land on the function's "bti c". */
static inline size_t landing_pad_bytes(const unsigned char *code)
{
    return instruction_at(code) == 0xd503245f ? 4 : 0;
}

/* A branch, or the load of a literal address that comes before one. */
static inline bool is_jump(const unsigned char *code)
{
    return instruction_at(code) >> 26 == 0x05 || instruction_at(code) >> 24 == 0x58;
}

static inline void write_jump(unsigned char *code, uintptr_t from, uintptr_t to)
{
    uint32_t branch = 0x14000000 | ((uint32_t)((to - from) >> 2) & 0x03ffffff);
    memcpy(code, &branch, sizeof branch);
}

static inline void write_stub(unsigned char *code, uintptr_t to)
{
    const uint32_t load_and_branch[] = {0x58000050 /* ldr x16, .+8 */, 0xd61f0200 /* br x16 */};
    memcpy(code, load_and_branch, sizeof load_and_branch);
    memcpy(code + sizeof load_and_branch, &to, sizeof to);
}

#else

/* No longer: a thread that sleeps in the function's system call comes back at its eighth byte. */
enum { JUMP_BYTES = 5, JUMP_REACH = 2000 << 20 };

/* An indirect call must still land on the function's "endbr64". */
static inline size_t landing_pad_bytes(const unsigned char *code)
{
    return memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
}

/* A jump, or the load of a whole address into rax or r11 that comes before one. */
static inline bool is_jump(const unsigned char *code)
{
    return code[0] == 0xe9 || !memcmp(code, "\xff\x25", 2) || !memcmp(code, "\x48\xb8", 2) ||
           !memcmp(code, "\x49\xbb", 2);
}

static inline void write_jump(unsigned char *code, uintptr_t from, uintptr_t to)
{
    uint32_t distance = (uint32_t)(to - (from + JUMP_BYTES));
    code[0] = 0xe9;
    memcpy(code + 1, &distance, sizeof distance);
}

static inline void write_stub(unsigned char *code, uintptr_t to)
{
    const unsigned char jump[] = {0xff, 0x25, 0, 0, 0, 0}; /* jmp *0(%rip) */
    memcpy(code, jump, sizeof jump);
    memcpy(code + sizeof jump, &to, sizeof to);
}

#endif
#endif
