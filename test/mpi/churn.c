/* Making and freeing objects grows neither the heap, the mappings, the threads nor the descriptors. */
#include "harness.h"

#include <dirent.h>
#include <malloc.h>

#define WORLD MPI_COMM_WORLD

static long entries_of(const char *path)
{
    DIR *directory = opendir(path);
    long count = 0;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static long mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    long count = 0;
    for (int c; (c = getc(maps)) != EOF;)
        count += c == '\n';
    fclose(maps);
    return count;
}

static long heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (long)(heap.uordblks + heap.hblkhd);
}

/* Pools fill and connections open during the first rounds. A leak of the smallest block in each round is too much. */
static void churn(void (*round)(void), int rounds)
{
    long before[4], slack[] = {16L * rounds + (64 << 10), 8, 2, 50};
    for (int i = 0; i < 300 + rounds; i++) {
        if (i == 300)
            memcpy(before,
                   (long[]){heap_bytes(), entries_of("/proc/self/fd"), entries_of("/proc/self/task"), mappings()},
                   sizeof before);
        round();
    }
    long after[] = {heap_bytes(), entries_of("/proc/self/fd"), entries_of("/proc/self/task"), mappings()};
    for (int i = 0; i < 4; i++)
        if (after[i] > before[i] + slack[i])
            test_fail(__FILE__, __LINE__, "%s grew from %ld to %ld in %d rounds",
                      (const char *[]){"the heap", "descriptors", "threads", "mappings"}[i], before[i], after[i],
                      rounds);
}

static void ignore_error(MPI_Comm *comm, int *code, ...)
{
    CHECK(!comm && !code);
}

static void never_applied(void *in, void *inout, int *length, MPI_Datatype *type)
{
    CHECK(!in && !inout && !length && !type);
}

static void local_objects(void)
{
    MPI_Datatype type;
    MPI_Group world, group;
    MPI_Info info;
    MPI_Op op;
    MPI_Errhandler handler;
    MPI_Request requests[2];
    MPI_Message message;
    MPI_Session session;
    MPI_Comm comm;
    MPI_T_pvar_session tool;
    int key;
    MPI_Type_vector(3, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://SELF", &world);
    MPI_Group_incl(world, 1, (int[]){0}, &group);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Op_create(never_applied, true, &op);
    MPI_Comm_create_errhandler(ignore_error, &handler);
    MPI_Comm_create_from_group(group, "churn", info, handler, &comm);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(comm, key, &key);
    MPI_Ssend_init((int[5]){0}, 0, type, 0, 0, comm, &requests[0]);
    MPI_Start(&requests[0]);
    MPI_Mprobe(0, 0, comm, &message, MPI_STATUS_IGNORE);
    MPI_Imrecv(NULL, 0, type, &message, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_T_pvar_session_create(&tool);
    MPI_T_pvar_handle_alloc(tool, 0, NULL, &(MPI_T_pvar_handle){0}, &(int){0});

    CHECK(MPI_T_pvar_session_free(&tool) == MPI_SUCCESS);
    MPI_Request_free(&requests[0]);
    MPI_Comm_free_keyval(&key);
    MPI_Errhandler_free(&handler);
    MPI_Comm_free(&comm);
    MPI_Op_free(&op);
    MPI_Info_free(&info);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    MPI_Session_finalize(&session);
    MPI_Type_free(&type);
}

TEST(local_objects_a_million_times, .ranks = "1", .btls = "self", .large = true)
{
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
    churn(local_objects, 1000000);
    MPI_T_finalize();
}

static void collective_objects(void)
{
    MPI_Comm comm;
    MPI_Request request;
    MPI_File file;
    MPI_Win win;
    void *base;
    MPI_Cart_create(WORLD, 1, &size, (int[]){true}, false, &comm);
    MPI_Barrier_init(comm, MPI_INFO_NULL, &request);
    MPI_Request_free(&request);
    MPI_Win_allocate(64, 1, MPI_INFO_NULL, comm, &base, &win);
    MPI_Win_free(&win);
    CHECK_ERROR(MPI_File_open(comm, "churn", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_File_iwrite_at_all(file, rank, "x", 1, MPI_CHAR, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Comm_free(&comm);
}

TEST(communicators_windows_and_files, .large = true)
{
    churn(collective_objects, 300);
}
