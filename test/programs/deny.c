/* deny NAME... -- COMMAND...: runs the command where those system calls fail, as under a container's filter. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static const struct {
    const char *name;
    unsigned number;
} calls[] = {{"process_vm_readv", SYS_process_vm_readv},
             {"process_vm_writev", SYS_process_vm_writev},
             {"membarrier", SYS_membarrier},
             {"userfaultfd", SYS_userfaultfd},
             {"memfd_create", SYS_memfd_create},
             {"sched_setaffinity", SYS_sched_setaffinity},
             {"getrandom", SYS_getrandom},
             {"prctl", SYS_prctl}};

static int deny(unsigned number)
{
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){4, steps});
}

int main(int argc, char **argv)
{
    int i = 1;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    for (; i < argc && strcmp(argv[i], "--") != 0; i++) {
        size_t known = 0;
        while (strcmp(calls[known].name, argv[i]) != 0)
            if (++known == sizeof calls / sizeof *calls)
                return 2;
        if (deny(calls[known].number) != 0)
            return 77; /* the kernel has no filters */
    }
    execvp(argv[i + 1], argv + i + 1);
    return 127;
}
