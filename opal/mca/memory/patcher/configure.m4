OPAL_LINUX_FEATURE([MEMORY_CALLS], [the system calls that unmap memory], [#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>
#ifndef __LP64__
#error mmap takes other arguments
#endif], [return syscall(SYS_mmap + SYS_mremap + SYS_brk + SYS_shmat + SYS_shmdt) + dl_iterate_phdr(0, 0);])
mca_memory_patcher_usable=$opal_cv_MEMORY_CALLS
