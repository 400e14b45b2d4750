/* Groups, attributes, info objects, error handlers and bad arguments. */
#include "harness.h"

#define WORLD MPI_COMM_WORLD

static bool explains(int code, const char *phrase)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    return strstr(text, phrase) != NULL;
}

TEST(bad_arguments_name_the_call_the_argument_and_the_value, .btls = "sm")
{
    int word = 0;
    MPI_Datatype type;
    MPI_Comm comm, freed;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Send(&word, -3, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    CHECK(explains(MPI_ERR_COUNT, "MPI_Send: count is -3"));
    CHECK_ERROR(MPI_Send(&word, 1, MPI_INT, 2, 0, WORLD), MPI_ERR_RANK);
    CHECK(explains(MPI_ERR_RANK, "MPI_Send: dest is 2"));
    CHECK_ERROR(MPI_Recv(&word, 1, MPI_INT, 0, -7, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TAG);
    CHECK_ERROR(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Send_c(&word, INT64_MAX, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Send(NULL, 0, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Send(NULL, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, WORLD), MPI_SUCCESS);
    CHECK_ERROR(MPI_Bcast(&word, 1, MPI_INT, -9, WORLD), MPI_ERR_ROOT);
    CHECK_ERROR(MPI_Allreduce(MPI_IN_PLACE, (void *)&word, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP);
    CHECK_ERROR(MPI_Barrier((MPI_Comm)&word), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Barrier((MPI_Comm)MPI_INT), MPI_ERR_COMM);
    MPI_Type_contiguous(1, MPI_INT, &type);
    CHECK_ERROR(MPI_Send(&word, 1, type, 0, 0, WORLD), MPI_ERR_TYPE);
    CHECK(explains(MPI_ERR_TYPE, "not committed"));
    MPI_Type_free(&type);
    MPI_Comm_dup(WORLD, &comm);
    freed = comm;
    MPI_Comm_free(&comm);
    CHECK_ERROR(MPI_Barrier(freed), MPI_ERR_COMM);
}

static int handled;

static void note_error(MPI_Comm *comm, int *code, ...)
{
    CHECK(*comm != WORLD);
    handled = *code;
}

TEST(a_request_fails_to_its_own_communicator, .ranks = "1", .btls = "self")
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, comm, &request);
    MPI_Send(&rank, 1, MPI_INT, 0, 0, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_ERROR(handled, MPI_ERR_TRUNCATE);
    MPI_Comm_free(&comm);
}

static int count_deletion(MPI_Comm comm, int key, void *value, void *deletions)
{
    CHECK(comm != MPI_COMM_NULL && key != MPI_KEYVAL_INVALID && value == &rank);
    ++*(int *)deletions;
    return MPI_SUCCESS;
}

TEST(attributes_are_copied_and_outlive_their_key, .btls = "sm")
{
    int key, deletions = 0, found, *value;
    MPI_Comm first, second;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, count_deletion, &key, &deletions);
    MPI_Comm_dup(WORLD, &first);
    MPI_Comm_set_attr(first, key, &rank);
    MPI_Comm_dup(first, &second);
    MPI_Comm_get_attr(second, key, &value, &found);
    CHECK(found && value == &rank);
    MPI_Comm_free_keyval(&key);
    MPI_Comm_free(&first);
    MPI_Comm_free(&second);
    CHECK_EQUAL(deletions, 2);
}

TEST(groups_keep_their_order, .ranks = "6", .btls = "sm")
{
    MPI_Group all, evens, some, joined;
    MPI_Comm comm;
    int in_world[5], own_rank, joined_size;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{4, 0, -2}}, &evens);
    MPI_Group_incl(all, 3, (int[]){5, 2, 1}, &some);
    MPI_Group_union(evens, some, &joined);
    MPI_Group_size(joined, &joined_size);
    CHECK_EQUAL(joined_size, 5);
    MPI_Group_translate_ranks(joined, 5, (int[]){0, 1, 2, 3, 4}, all, in_world);
    CHECK(!memcmp(in_world, (int[]){4, 2, 0, 5, 1}, sizeof in_world));
    MPI_Comm_create(WORLD, joined, &comm);
    CHECK((comm == MPI_COMM_NULL) == (rank == 3));
    if (rank != 3) {
        MPI_Comm_rank(comm, &own_rank);
        CHECK_EQUAL(in_world[own_rank], rank);
        MPI_Comm_free(&comm);
    }
    MPI_Group_free(&all);
    MPI_Group_free(&evens);
    MPI_Group_free(&some);
    MPI_Group_free(&joined);
}

TEST(info_works_before_init, .ranks = "1", .btls = "self", .starts_itself = true)
{
    MPI_Info info;
    char value[4];
    int length = sizeof value, found;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "longer");
    MPI_Info_get_string(info, "key", &length, value, &found);
    CHECK(found && length == 7 && !strcmp(value, "lon"));
    MPI_Info_free(&info);
}

TEST(handles_survive_the_table_growing, .ranks = "1", .btls = "self")
{
    enum { MANY = 20000 };
    MPI_Datatype *types = scratch(MANY, sizeof(MPI_Datatype));
    for (int i = 0; i < MANY; i++)
        MPI_Type_contiguous(i, MPI_CHAR, &types[i]);
    for (int i = 0, bytes; i < MANY; i++) {
        MPI_Type_size(MPI_Type_f2c(MPI_Type_c2f(types[i])), &bytes);
        CHECK_EQUAL(bytes, i);
        MPI_Type_free(&types[i]);
    }
}

static MPI_Comm blamed;

static void note_culprit(MPI_Comm *comm, int *code, ...)
{
    blamed = *comm;
    handled = *code;
}

TEST(a_collective_request_fails_to_its_intercommunicator, .btls = "sm")
{
    MPI_Comm inter;
    MPI_Errhandler handler;
    MPI_Request request;
    int words[2] = {0};
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, !rank, 0, &inter);
    MPI_Comm_create_errhandler(note_culprit, &handler);
    MPI_Comm_set_errhandler(inter, handler);
    MPI_Errhandler_free(&handler);
    MPI_Ibcast(words, rank ? 1 : 2, MPI_INT, rank ? 0 : MPI_ROOT, inter, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_ERROR(handled, rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK(!rank || blamed == inter);
    MPI_Comm_free(&inter);
}

static int refuse_copy(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep)
{
    (void)comm, (void)key, (void)state, (void)value, (void)copy, (void)keep;
    return MPI_ERR_OTHER;
}

/* Rank 1 makes its calls before rank 0 has begun, so its communicator is still pending. */
static void use_early(int (*start)(MPI_Comm, MPI_Comm *, MPI_Request *), int error_for_rank)
{
    MPI_Comm comm;
    MPI_Request request;
    MPI_Errhandler handler;
    char name[MPI_MAX_OBJECT_NAME];
    int key, found, own_rank = rank, *value;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    start(WORLD, &comm, &request);
    CHECK_ERROR(MPI_Comm_set_errhandler(comm, MPI_ERRORS_ABORT), MPI_SUCCESS);
    CHECK_ERROR(MPI_Comm_set_name(comm, "early"), MPI_SUCCESS);
    CHECK_ERROR(MPI_Comm_set_attr(comm, key, &key), MPI_SUCCESS);
    if (rank == 1) {
        CHECK_ERROR(MPI_Comm_rank(comm, &own_rank), error_for_rank);
        char text[MPI_MAX_ERROR_STRING];
        MPI_Error_string(MPI_Barrier(comm), text, &found);
        CHECK(own_rank == 1 && strstr(text, "is not ready"));
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Comm_get_errhandler(comm, &handler);
    MPI_Comm_get_name(comm, name, &found);
    MPI_Comm_get_attr(comm, key, &value, &found);
    CHECK(handler == MPI_ERRORS_ABORT && !strcmp(name, "early") && found && value == &key);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    MPI_Comm_free_keyval(&key);
}

TEST(a_pending_communicator_serves_for_local_calls, .btls = "sm")
{
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    use_early(MPI_Comm_idup, MPI_SUCCESS);
    use_early(MPIX_Comm_ishrink, MPI_ERR_COMM);
}

TEST(an_idup_that_fails_on_one_rank_neither_waits_nor_upsets_later_collectives, .btls = "sm")
{
    MPI_Comm comm, copy;
    MPI_Request request;
    int key;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_create_keyval(refuse_copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    if (rank == 1) {
        MPI_Comm_set_attr(comm, key, NULL);
        CHECK_ERROR(MPI_Comm_idup(comm, &copy, &request), MPI_ERR_OTHER);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Comm_idup(comm, &copy, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Comm_free(&copy);
    }
    for (int round = 0, sum; round < 40; round++) {
        CHECK_ERROR(MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
        CHECK_EQUAL(sum, 2 * round);
    }
    MPI_Comm_free_keyval(&key);
    MPI_Comm_free(&comm);
}
