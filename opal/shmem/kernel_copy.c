#include "opal/shmem/kernel_copy.h"

#if OPAL_HAVE_PROCESS_VM
#include <sys/prctl.h>
#include <sys/uio.h>

void opal_kernel_copy_permit(int launcher)
{
    prctl(PR_SET_PTRACER, (unsigned long)launcher, 0, 0, 0);
}

bool opal_kernel_read(int pid, void *to, uint64_t from, size_t length)
{
    for (size_t done = 0; done < length;) { /* one call moves less than 2 GiB */
        struct iovec local = {(char *)to + done, length - done}, remote = {(void *)(uintptr_t)(from + done), length - done};
        ssize_t moved = process_vm_readv(pid, &local, 1, &remote, 1, 0);
        if (moved <= 0)
            return false;
        done += (size_t)moved;
    }
    return true;
}
#else
void opal_kernel_copy_permit(int launcher OPAL_UNUSED)
{
}

bool opal_kernel_read(int pid OPAL_UNUSED, void *to OPAL_UNUSED, uint64_t from OPAL_UNUSED, size_t length OPAL_UNUSED)
{
    return false;
}
#endif
