/* Shows that the processor traps what the other programs must not do. */
#include <stdint.h>

int main(int argc, char **argv)
{
    static uint64_t words[2];
    (void)argv;
    *(volatile uint64_t *)((uintptr_t)words + (uintptr_t)argc) = 1;
    return 0;
}
