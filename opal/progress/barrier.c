#include "opal/progress/barrier.h"

#include "opal/util/report.h"

bool opal_barrier_available;

#if OPAL_HAVE_MEMBARRIER
#include <errno.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

void opal_barrier_register(void)
{
    opal_barrier_available = syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0) == 0;
}

void opal_barrier_heavy(void)
{
    atomic_thread_fence(memory_order_seq_cst);
    while (opal_barrier_available && syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) != 0)
        if (errno != ENOMEM)
            opal_fatal("membarrier stopped working: %s; run with --mca opal_membarrier false", strerror(errno));
}
#else
void opal_barrier_register(void)
{
}

void opal_barrier_heavy(void)
{
    atomic_thread_fence(memory_order_seq_cst);
}
#endif
