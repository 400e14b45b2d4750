/* An OpenSHMEM program whose last PE does what its argument names, while the others wait for it. */
#include <mpp/shmem.h>
#include <shmemx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WHEN(name) if (!strcmp(what, name))

static long global[2], sync_array[SHMEM_SYNC_SIZE];
static const long constant = 1;

static void say_goodbye(void)
{
    printf("goodbye");
    shmem_barrier_all();
}

static void misbehave(const char *what, long *block)
{
    long local = 0;
    shmem_ctx_t ctx;
    shmem_ctx_create(0, &ctx);
    shmem_ctx_destroy(ctx);
    WHEN("stack") shmem_long_p(&local, 1, 0);
    WHEN("beyond") shmem_getmem(global, block, 1 << 20, 0);
    WHEN("huge") shmem_long_put(block, global, SIZE_MAX / 8 + 2, 0);
    WHEN("strided") shmem_long_iput(block, global, 1 << 20, 1, 2, 0);
    WHEN("constant") shmem_long_p((long *)&constant, 1, 0);
    WHEN("pe") shmem_long_atomic_inc(block, 2);
    WHEN("negative") shmem_long_g(global, -1);
    WHEN("unaligned") shmem_long_atomic_inc((void *)((char *)block + 4), 0);
    WHEN("context") shmem_ctx_long_p(ctx, block, 1, 0);
    WHEN("team") shmem_team_sync(SHMEM_TEAM_INVALID);
    WHEN("set") shmem_barrier(0, 1, 2, sync_array);
    WHEN("cmp") shmem_long_wait_until(global, 99, 0);
    WHEN("free") shmem_free(block + 1);
    WHEN("lock") shmem_clear_lock(global);
    WHEN("reduce") shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &local, global, 1);
    WHEN("exit")
    {
        atexit(say_goodbye);
        shmem_global_exit(0);
    }
    WHEN("exit7") shmem_global_exit(7);
}

int main(int argc, char **argv)
{
    const char *what = argc > 1 ? argv[1] : "";
    WHEN("early") shmem_long_p(global, 1, 0);
    WHEN("old")
    {
        start_pes(0);
        shmem_long_p(global, 1, (_my_pe() + 1) % _num_pes());
        shmem_long_wait(global, 0);
        return global[0] != 1;
    }
    shmem_init();
    if (shmem_my_pe() == 0 && !strcmp(what, "exit7"))
        fputs("buffered", fopen("log", "w"));
    long *block = shmem_malloc(!strcmp(what, "sizes") ? 8 + 8 * (size_t)shmem_my_pe() : 16);
    WHEN("global") shmem_long_p(global, 1, 0);
    if (shmem_my_pe() == shmem_n_pes() - 1)
        misbehave(what, block);
    shmem_finalize();
    WHEN("late") shmem_long_p(block, 1, 0);
    return 0;
}
