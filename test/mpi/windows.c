/* Windows as objects, their epochs, and what they refuse. */
#include "widths.h"
#include "window_kinds.h"

#include <dirent.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static MPI_Group group_of(int member)
{
    MPI_Group world, group;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &member, &group);
    MPI_Group_free(&world);
    return group;
}

TEST(post_and_start_pass_values_round_a_ring, .ranks = "1 3", .spinning_ranks = "4",
     .settings = "; directory_gather_limit=0")
{
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Group target = group_of(next), origin = group_of(previous);
    for (int kind = 0; kind < WINDOW_KINDS; kind++) {
        window_t w = window_new(kind, sizeof(int));
        for (int round = 0; round < 9; round++) {
            int value = 10 * round + rank, done = 0, assertions = round % 3 ? 0 : MPI_MODE_NOCHECK;
            MPI_Win_post(origin, assertions, w.win);
            if (assertions)
                MPI_Barrier(WORLD);
            MPI_Win_start(target, assertions, w.win);
            MPI_Put(&value, 1, MPI_INT, next, w.starts[next], 1, MPI_INT, w.win);
            MPI_Win_complete(w.win);
            while (round % 2 && !done)
                MPI_Win_test(w.win, &done);
            if (!done)
                MPI_Win_wait(w.win);
            CHECK_EQUAL(*(int *)w.base, 10 * round + previous);
        }
        window_free(&w);
    }
    MPI_Group_free(&target);
    MPI_Group_free(&origin);
}

TEST(accumulates_take_effect_in_order)
{
    int other = 1 - rank, seen[3];
    MPI_Request requests[3];
    window_t w = window_new(CREATED, sizeof(int));
    MPI_Win_lock(MPI_LOCK_SHARED, other, MPI_MODE_NOCHECK, w.win);
    MPI_Raccumulate((int[]){5}, 1, MPI_INT, other, 0, 1, MPI_INT, MPI_REPLACE, w.win, &requests[0]);
    MPI_Get_accumulate((int[]){3}, 1, MPI_INT, &seen[0], 1, MPI_INT, other, 0, 1, MPI_INT, MPI_PROD, w.win);
    MPI_Rget_accumulate((int[]){2}, 1, MPI_INT, &seen[1], 1, MPI_INT, other, 0, 1, MPI_INT, MPI_SUM, w.win,
                        &requests[1]);
    MPI_Win_flush(other, w.win);
    MPI_Rget(&seen[2], 1, MPI_INT, other, 0, 1, MPI_INT, w.win, &requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK(seen[0] == 5 && seen[1] == 15 && seen[2] == 17);
    MPI_Win_unlock(other, w.win);
    window_free(&w);
}

/* A writer raises two numbers one after the other, and no reader may see them differ. */
TEST(locks_exclude, .ranks = "3", .spinning_ranks = "4", .settings = "; osc=rdma directory_gather_limit=0")
{
    enum { ROUNDS = 12 };
    for (int kind = 0; kind < WINDOW_KINDS; kind += 2) {
        window_t w = window_new(kind, 2 * sizeof(int));
        int pair[2];
        for (int round = 0; round < ROUNDS; round++) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
            MPI_Get(pair, 2, MPI_INT, 0, w.starts[0], 2, MPI_INT, w.win);
            MPI_Win_flush(0, w.win);
            for (int i = 0; i < 2; i++) {
                MPI_Put(&(int){pair[i] + 1}, 1, MPI_INT, 0, w.starts[0] + i * (int)sizeof(int), 1, MPI_INT, w.win);
                MPI_Win_flush(0, w.win);
                usleep(50);
            }
            MPI_Win_unlock(0, w.win);
            round % 2 ? MPI_Win_lock_all(0, w.win) : MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win);
            MPI_Get(pair, 2, MPI_INT, 0, w.starts[0], 2, MPI_INT, w.win);
            round % 2 ? MPI_Win_unlock_all(w.win) : MPI_Win_unlock(0, w.win);
            CHECK_EQUAL(pair[0], pair[1]);
        }
        MPI_Win_fence(0, w.win);
        CHECK_EQUAL(*(int *)w.base, rank ? 0 : size * ROUNDS);
        window_free(&w);
    }
}

TEST(a_waiting_writer_does_not_deadlock_readers, .ranks = "3")
{
    window_t w = window_new(ALLOCATED, sizeof(int));
    int seen = -1;
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Recv(&seen, 1, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(seen, 0);
        MPI_Win_unlock(0, w.win);
    } else {
        usleep(rank == 2 ? 50000 : 0);
        MPI_Win_lock(rank == 1 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, w.win);
        MPI_Fetch_and_op(&(int){1}, &seen, MPI_INT, 0, 0, rank == 1 ? MPI_SUM : MPI_NO_OP, w.win);
        MPI_Win_unlock(0, w.win);
        if (rank == 2)
            MPI_Send(&seen, 1, MPI_INT, 0, 0, WORLD);
    }
    window_free(&w);
}

TEST(shared_parts_are_contiguous_and_direct, .ranks = "3")
{
    int *own, *part, *first;
    MPI_Win win;
    MPI_Aint bytes;
    displ_t unit;
    MPI_Win_allocate_shared(rank * (MPI_Aint)sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &own, &win);
    for (int i = 0; i < rank; i++)
        own[i] = 10 * rank + i;
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    CHECK(bytes == sizeof(int) && unit == sizeof(int) && first[0] == 10 && first[1] == 20 && first[2] == 21);
    MPI_Win_shared_query(win, 2, &bytes, &unit, &part);
    CHECK(bytes == 2 * sizeof(int) && part == first + 1);
    MPI_Win_free(&win);

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", "true");
    MPI_Win_allocate_shared(rank, 1, info, WORLD, &own, &win);
    MPI_Info_free(&info);
    MPI_Win_shared_query(win, rank, &bytes, &unit, &part);
    CHECK(bytes == rank && part == own && !own == !rank && (uintptr_t)own % 4096 == 0);
    MPI_Win_free(&win);
}

static int deleted, handled;

static int note_deletion(MPI_Win win, int keyval, void *value, void *state)
{
    (void)win, (void)keyval, (void)state;
    deleted += *(int *)value;
    return MPI_SUCCESS;
}

static void note_error(MPI_Win *win, int *code, ...)
{
    CHECK(*win != MPI_WIN_NULL);
    handled = *code;
}

TEST(a_window_has_attributes_hints_a_name_and_a_handler, .btls = "sm")
{
    char *base, text[MPI_MAX_OBJECT_NAME];
    int flag, key, *number, length, one = 1, ten = 10;
    void *address;
    MPI_Aint *bytes;
    MPI_Win win;
    MPI_Info info;
    MPI_Group group;
    MPI_Errhandler handler, kept;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Win_allocate(100, 4, info, WORLD, &base, &win);
    CHECK_EQUAL((uintptr_t)base % 65536, 0);
    MPI_Win_get_attr(win, MPI_WIN_BASE, &address, &flag);
    MPI_Win_get_attr(win, MPI_WIN_SIZE, &bytes, &flag);
    MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, &number, &flag);
    CHECK(flag && address == base && *bytes == 100 && *number == 4);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &number, &flag);
    CHECK_EQUAL(*number, MPI_WIN_FLAVOR_ALLOCATE);
    MPI_Win_get_attr(win, MPI_WIN_MODEL, &number, &flag);
    CHECK_EQUAL(*number, MPI_WIN_UNIFIED);

    MPI_Info_set(info, "accumulate_ordering", "none");
    MPI_Win_set_info(win, info);
    MPI_Info_free(&info);
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, "accumulate_ordering", &(int){sizeof text}, text, &flag);
    CHECK(flag && !strcmp(text, "none"));
    MPI_Info_free(&info);
    MPI_Win_set_name(win, "grid ");
    MPI_Win_get_name(win, text, &length);
    CHECK(length == 4 && !strcmp(text, "grid"));
    MPI_Win_get_group(win, &group);
    MPI_Group_rank(group, &length);
    CHECK_EQUAL(length, rank);
    MPI_Group_free(&group);

    MPI_Win_create_errhandler(note_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Win_get_errhandler(win, &kept);
    CHECK(kept == handler);
    MPI_Errhandler_free(&handler);
    MPI_Errhandler_free(&kept);
    MPI_Win_call_errhandler(win, MPI_ERR_OTHER);
    CHECK_EQUAL(handled, MPI_ERR_OTHER);

    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, note_deletion, &key, NULL);
    MPI_Win_set_attr(win, key, &one);
    MPI_Win_delete_attr(win, key);
    MPI_Win_set_attr(win, key, &ten);
    MPI_Win_get_attr(win, key, &number, &flag);
    CHECK(flag && number == &ten);
    MPI_Win_free_keyval(&key);
    MPI_Win_free(&win);
    CHECK(deleted == 11 && win == MPI_WIN_NULL);
}

TEST(wrong_accesses_and_epochs_are_refused_and_change_nothing)
{
    int pair[2] = {7, 7}, other = 1 - rank;
    MPI_Request request;
    MPI_Datatype backwards;
    MPI_Type_vector(2, 1, -1, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    for (int kind = 0; kind < WINDOW_KINDS; kind++) {
        window_t w = window_new(kind, sizeof pair);
        MPI_Win win = w.win;
        MPI_Aint at = w.starts[other];
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
        CHECK_ERROR(MPI_Put(pair, 1, MPI_INT, other, at, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
        CHECK_ERROR(MPI_Win_flush(other, win), MPI_ERR_RMA_SYNC);
        CHECK_ERROR(MPI_Win_unlock(other, win), MPI_ERR_RMA_SYNC);
        CHECK_ERROR(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
        CHECK_ERROR(MPI_Win_lock(0, other, 0, win), MPI_ERR_LOCKTYPE);
        CHECK_ERROR(MPI_Win_fence(rank ? 0 : MPI_MODE_NOCHECK, win), rank ? MPI_SUCCESS : MPI_ERR_ASSERT);
        CHECK_ERROR(MPI_Rput(pair, 1, MPI_INT, other, at, 1, MPI_INT, win, &request), MPI_ERR_RMA_SYNC);
        MPI_Win_lock(MPI_LOCK_SHARED, other, 0, win);
        CHECK_ERROR(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
        CHECK_ERROR(MPI_Put(pair, 1, MPI_INT, 2, at, 1, MPI_INT, win), MPI_ERR_RANK);
        CHECK_ERROR(MPI_Put(pair, 2, MPI_INT, other, at, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
        CHECK_ERROR(MPI_Accumulate(pair, 1, MPI_INT, other, at, 1, MPI_FLOAT, MPI_SUM, win), MPI_ERR_TYPE);
        CHECK_ERROR(MPI_Accumulate((void *)pair, 1, MPI_FLOAT, other, at, 1, MPI_FLOAT, MPI_BOR, win), MPI_ERR_OP);
        CHECK_ERROR(MPI_Accumulate(pair, 1, MPI_INT, other, at, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP);
        CHECK_ERROR(MPI_Accumulate(NULL, 0, MPI_INT, other, at + 99, 0, MPI_FLOAT, MPI_SUM, win), MPI_SUCCESS);
        /* Only its owner knows a dynamic window's range, so the flush tells. */
        for (int way = 0; way < 4; way++) {
            int rc = way == 0   ? MPI_Put(pair, 2, MPI_INT, other, at + 1, 2, MPI_INT, win)
                     : way == 1 ? MPI_Get(pair, 1, MPI_INT, other, at + 8, 1, MPI_INT, win)
                     : way == 2 ? MPI_Accumulate(pair, 2, MPI_INT, other, at, 1, backwards, MPI_SUM, win)
                                : MPI_Fetch_and_op(pair, pair + 1, MPI_INT, other, at + 5, MPI_SUM, win);
            CHECK_ERROR(kind == DYNAMIC ? MPI_Win_flush(other, win) : rc, MPI_ERR_RMA_RANGE);
        }
        if (kind == DYNAMIC) {
            CHECK_ERROR(MPI_Win_attach(win, (char *)w.base + 4, 4), MPI_ERR_RMA_ATTACH);
            CHECK_ERROR(MPI_Win_detach(win, pair), MPI_ERR_BASE);
            CHECK_ERROR(MPI_Win_detach(win, w.base), MPI_SUCCESS);
        } else {
            CHECK_ERROR(MPI_Put(pair, 1, MPI_INT, other, -4, 1, MPI_INT, win), MPI_ERR_DISP);
            CHECK_ERROR(MPI_Win_attach(win, pair, 4), MPI_ERR_RMA_FLAVOR);
        }
        if (rank == 0)
            CHECK_ERROR(MPI_Win_unlock(other, win), MPI_SUCCESS);
        CHECK_ERROR(MPI_Win_free(&win), MPI_ERR_RMA_SYNC); /* on the rank that was right, too */
        if (rank == 1)
            CHECK_ERROR(MPI_Win_unlock(other, win), MPI_SUCCESS);
        CHECK(pair[0] == 7 && pair[1] == 7 && !memcmp(w.base, (int[2]){0}, sizeof pair));
        window_free(&w);
    }
    MPI_Type_free(&backwards);
}

TEST(an_origin_that_ends_inside_an_element_replaces_nothing)
{
    char bytes[6] = "sixes";
    MPI_Datatype spaced;
    MPI_Type_vector(2, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    for (int kind = 0; kind < WINDOW_KINDS; kind++) {
        window_t w = window_new(kind, 3 * sizeof(int));
        MPI_Aint at = w.starts[1 - rank];
        MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
        MPI_Win_fence(0, w.win);
        CHECK_ERROR(MPI_Accumulate(bytes, 1, MPI_BYTE, 1 - rank, at, 1, MPI_INT, MPI_REPLACE, w.win), MPI_ERR_TYPE);
        CHECK_ERROR(MPI_Accumulate(bytes, 6, MPI_BYTE, 1 - rank, at, 1, spaced, MPI_REPLACE, w.win), MPI_ERR_TYPE);
        MPI_Win_fence(0, w.win);
        CHECK(!memcmp(w.base, (int[3]){0}, 3 * sizeof(int)));
        window_free(&w);
    }
    MPI_Type_free(&spaced);
}

TEST(a_fetch_past_a_short_origin_is_complete_or_refused)
{
    int other = 1 - rank, seen[3];
    MPI_Request request;
    window_t w = window_new(DYNAMIC, 2 * sizeof(int));
    MPI_Aint at = w.starts[other];
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
    MPI_Win_lock(MPI_LOCK_SHARED, other, 0, w.win);
    for (int count = 0; count < 2; count++) {
        seen[0] = seen[1] = -1;
        MPI_Accumulate((int[]){3, 4}, 2, MPI_INT, other, at, 2, MPI_INT, MPI_REPLACE, w.win);
        MPI_Rget_accumulate(&(int){1}, count, MPI_INT, seen, 2, MPI_INT, other, at, 2, MPI_INT, MPI_SUM, w.win,
                            &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(seen[0] == 3 && seen[1] == 4);
        MPI_Get_accumulate((int[]){0}, count, MPI_INT, seen, 3, MPI_INT, other, at, 3, MPI_INT, MPI_SUM, w.win);
        CHECK_ERROR(MPI_Win_flush(other, w.win), MPI_ERR_RMA_RANGE);
    }
    MPI_Win_unlock(other, w.win);
    window_free(&w);
}

TEST(a_window_that_one_rank_cannot_make_fails_on_all)
{
    char *base;
    MPI_Win win;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Win_create(&base, rank ? -1 : 8, 1, MPI_INFO_NULL, WORLD, &win), MPI_ERR_SIZE);
    CHECK_ERROR(MPI_Win_create(&base, 8, rank, MPI_INFO_NULL, WORLD, &win), MPI_ERR_DISP);
    CHECK_ERROR(MPI_Win_allocate(rank ? INTPTR_MAX : 8, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM);
    CHECK_ERROR(MPI_Win_allocate_shared(INTPTR_MAX, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM);
    CHECK_ERROR(MPI_Free_mem(&base), MPI_ERR_BASE);
}

TEST(a_shared_window_that_memory_cannot_back_fails_at_once, .large = true)
{
    char *base;
    MPI_Win win;
    MPI_Aint too_much = (MPI_Aint)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) * 64;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Win_allocate_shared(rank ? too_much : 8, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM);
}

TEST(blocks_of_alloc_mem_never_overlap, .btls = "sm")
{
    enum { BLOCKS = 40 };
    char *blocks[BLOCKS] = {0};
    size_t lengths[BLOCKS];
    for (int round = 0; round < 10 * BLOCKS; round++) {
        int i = round < 9 * BLOCKS ? random_below(BLOCKS) : round % BLOCKS;
        CHECK(!blocks[i] || has_pattern(blocks[i], lengths[i], i));
        MPI_Free_mem(blocks[i]);
        blocks[i] = NULL;
        if (round < 9 * BLOCKS) {
            lengths[i] = round % 100 ? (size_t)random_below(1 << random_below(18)) : 3 << 20;
            MPI_Alloc_mem((MPI_Aint)lengths[i], MPI_INFO_NULL, &blocks[i]);
            fill_pattern(blocks[i], lengths[i], i);
        }
    }
}

TEST(aligned_blocks_of_alloc_mem_are_used_again_beside_plain_ones, .btls = "sm")
{
    enum { ROUNDS = 20 };
    uintptr_t first = 0;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    for (int round = 0; round < ROUNDS; round++) {
        char *aligned, *plain;
        MPI_Alloc_mem(100, info, &aligned);
        MPI_Alloc_mem(100, MPI_INFO_NULL, &plain);
        first = first ? first : (uintptr_t)aligned;
        CHECK(first % 65536 == 0 && (uintptr_t)aligned == first);
        MPI_Free_mem(aligned);
        MPI_Free_mem(plain);
    }
    MPI_Info_free(&info);
}

static int descriptors(void)
{
    int count = 0;
    DIR *directory = opendir("/proc/self/fd");
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static long resident_kib(void)
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(line, sizeof line, file));
    fclose(file);
    return strtol(strchr(line, ' '), NULL, 10) * sysconf(_SC_PAGESIZE) / 1024;
}

/* The sanitizers hold freed memory back. */
TEST(making_and_freeing_windows_does_not_grow, .btls = "sm", .large = true)
{
    long kib = 0;
    int open = 0;
    for (int round = 0; round < 1500; round++) {
        if (round == 500) {
            kib = resident_kib();
            open = descriptors();
        }
        window_t w = window_new(round % WINDOW_KINDS, 8192);
        window_free(&w);
    }
    CHECK_EQUAL(descriptors(), open);
    CHECK(resident_kib() - kib < 512);
}
