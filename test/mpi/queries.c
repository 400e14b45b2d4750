/* The small calls that make, name and describe things. */
#include "harness.h"
#include "widths.h"

#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define ALONE .ranks = "1", .btls = "self"

static bool has_value(MPI_Info info, const char *key, const char *wanted)
{
    char value[MPI_MAX_INFO_VAL + 1];
    int found, length = -1;
    MPI_Info_get_valuelen(info, key, &length, &found);
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    MPI_Info_free(&info);
    return found && !strcmp(value, wanted) && length == (int)strlen(wanted);
}

TEST(the_environment, ALONE, .threads = true)
{
    char name[MPI_MAX_PROCESSOR_NAME], host[256];
    int major, minor, number;
    MPI_Info info, copy;
    MPI_Get_version(&major, &minor);
    CHECK(major == 5 && minor == 0);
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
    MPI_Abi_get_info(&info);
    CHECK(has_value(info, "mpi_count_size", "8"));
    MPI_Get_processor_name(name, &number);
    CHECK(gethostname(host, sizeof host) == 0 && !strcmp(name, host) && number == (int)strlen(name));
    MPI_Query_thread(&major);
    MPI_Is_thread_main(&minor);
    CHECK(major == MPI_THREAD_MULTIPLE && minor && MPI_Pcontrol(1) == MPI_SUCCESS);
    double before = MPI_Wtime();
    usleep(2000);
    CHECK(MPI_Wtime() > before && MPI_Wtick() > 0 && MPI_Wtick() < 0.01);
    MPI_Info_create_env(2, (char *[]){"solver", "-v"}, &info);
    MPI_Info_delete(info, "command");
    MPI_Info_dup(info, &copy);
    MPI_Info_get_nthkey(copy, 0, name);
    CHECK(!strcmp(name, "argv") && has_value(copy, "argv", "-v") && !has_value(info, "command", "solver"));
}

TEST(error_codes_come_and_go, ALONE)
{
    char text[MPI_MAX_ERROR_STRING];
    int its_class, code, length;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Add_error_class(&its_class);
    MPI_Add_error_code(its_class, &code);
    MPI_Add_error_string(code, "mine");
    MPI_Error_string(code, text, &length);
    CHECK(!strcmp(text, "mine") && MPI_Remove_error_class(its_class) != MPI_SUCCESS);
    MPI_Remove_error_string(code);
    MPI_Error_string(code, text, &length);
    CHECK(length == 0 && MPI_Remove_error_code(code) == MPI_SUCCESS &&
          MPI_Remove_error_class(its_class) == MPI_SUCCESS);
}

#define CHECK_CONVERSIONS(Kind, handle)                                                                                \
    CHECK(MPI_##Kind##_f2c(MPI_##Kind##_c2f(handle)) == (handle) &&                                                    \
          MPI_##Kind##_fromint(MPI_##Kind##_toint(handle)) == (handle))

TEST(handles_go_through_integers, ALONE)
{
    MPI_Session session;
    MPI_File file;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_File_open(WORLD, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    CHECK_CONVERSIONS(Comm, WORLD);
    CHECK_CONVERSIONS(Errhandler, MPI_ERRORS_RETURN);
    CHECK_CONVERSIONS(File, file);
    CHECK_CONVERSIONS(Group, MPI_GROUP_EMPTY);
    CHECK_CONVERSIONS(Info, MPI_INFO_ENV);
    CHECK_CONVERSIONS(Message, MPI_MESSAGE_NO_PROC);
    CHECK_CONVERSIONS(Op, MPI_SUM);
    CHECK_CONVERSIONS(Request, MPI_REQUEST_NULL);
    CHECK_CONVERSIONS(Session, session);
    CHECK_CONVERSIONS(Type, MPI_INT);
    CHECK_CONVERSIONS(Win, MPI_WIN_NULL);
    MPI_File_close(&file);
    MPI_Session_finalize(&session);
}

TEST(communicators_and_groups, .ranks = "3", .btls = "sm")
{
    const char *hint = "mpi_assert_no_any_tag";
    MPI_Comm comms[5];
    MPI_Group world, groups[4];
    MPI_Request requests[4];
    MPI_Errhandler handler;
    MPI_Info info, used;
    int number, inter;
    MPI_Info_create(&info);
    MPI_Info_set(info, hint, "true");
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ABORT);
    MPI_Comm_idup(WORLD, &comms[0], &requests[0]);
    MPI_Comm_idup_with_info(WORLD, info, &comms[1], &requests[1]);
    MPI_Ibarrier(WORLD, &requests[2]);
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, &requests[3]);
    MPI_Start(&requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[3]);
    MPI_Comm_dup_with_info(WORLD, info, &comms[2]);
    MPI_Comm_set_info(comms[0], info);
    MPI_Info_free(&info);
    for (int i = 0; i < 3; i++) {
        MPI_Comm_get_info(comms[i], &used);
        MPI_Comm_get_errhandler(comms[i], &handler);
        CHECK(has_value(used, hint, "true") && handler == MPI_ERRORS_ABORT);
    }
    MPI_Comm_group(WORLD, &world);
    MPI_Group_range_excl(world, 1, (int[][3]){{0, 2, 2}}, &groups[0]);
    MPI_Group_difference(world, groups[0], &groups[1]);
    MPI_Comm_create_group(WORLD, groups[rank != 1], 0, &comms[3]);
    MPI_Intercomm_create(comms[3], 0, WORLD, rank != 1, 0, &comms[4]);
    MPI_Comm_test_inter(comms[4], &inter);
    MPI_Comm_remote_size(comms[4], &number);
    CHECK(inter && number == (rank == 1 ? 2 : 1));
    MPI_Comm_remote_group(comms[4], &groups[2]);
    MPI_Group_intersection(world, groups[2], &groups[3]);
    MPI_Group_compare(groups[3], groups[rank == 1], &number);
    CHECK_EQUAL(number, MPI_IDENT);
    for (int i = 0; i < 5; i++) {
        MPI_Comm_free(&comms[i]);
        MPI_Group_free(i < 4 ? &groups[i] : &world);
    }
}

TEST(attributes_of_types_and_of_old, ALONE)
{
    MPI_Datatype copy;
    int key, found, *value;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, &key, NULL);
    MPI_Type_set_attr(MPI_INT, key, &rank);
    MPI_Type_dup(MPI_INT, &copy);
    MPI_Type_delete_attr(MPI_INT, key);
    MPI_Type_get_attr(copy, key, &value, &found);
    CHECK(found && value == &rank);
    MPI_Type_get_attr(MPI_INT, key, &value, &found);
    MPI_Type_free_keyval(&key);
    CHECK(!found && key == MPI_KEYVAL_INVALID);
    MPI_Type_free(&copy);
    MPI_Keyval_create(MPI_NULL_COPY_FN, MPI_NULL_DELETE_FN, &key, NULL);
    MPI_Attr_put(WORLD, key, &size);
    MPI_Attr_get(WORLD, key, &value, &found);
    CHECK(found && value == &size);
    MPI_Attr_delete(WORLD, key);
    MPI_Attr_get(WORLD, key, &value, &found);
    MPI_Keyval_free(&key);
    CHECK(!found && key == MPI_KEYVAL_INVALID);
}

static void check_contents(MPI_Datatype vector)
{
    count_t integers, addresses, types;
    MPI_Datatype old;
    int combiner;
#ifdef TEST_WIDE
    count_t larges, numbers[3];
    MPI_Type_get_envelope(vector, &integers, &addresses, &larges, &types, &combiner);
    MPI_Type_get_contents(vector, 0, 0, larges, types, NULL, NULL, numbers, &old);
#else
    int numbers[3];
    MPI_Type_get_envelope(vector, &integers, &addresses, &types, &combiner);
    MPI_Type_get_contents(vector, integers, 0, types, numbers, NULL, &old);
#endif
    CHECK(combiner == MPI_COMBINER_VECTOR && !addresses && numbers[0] == 2 && numbers[2] == -3 && old == MPI_SHORT);
}

TEST(types_describe_themselves, ALONE)
{
    MPI_Datatype vector, type;
    span_t lb, extent;
    MPI_Count big_lb, big;
    MPI_Aint first, second;
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Type_vector(2, 1, -3, MPI_SHORT, &vector);
    check_contents(vector);
    MPI_Type_get_extent(vector, &lb, &extent);
    MPI_Type_get_extent_x(vector, &big_lb, &big);
    CHECK(lb == -6 && extent == 8 && big_lb == -6 && big == 8);
    MPI_Type_get_true_extent(MPI_DOUBLE_INT, &lb, &extent);
    MPI_Type_get_true_extent_x(MPI_DOUBLE_INT, &big_lb, &big);
    CHECK(lb == 0 && extent == 12 && big_lb == 0 && big == 12);
    MPI_Type_set_name(vector, "backwards");
    MPI_Type_get_name(vector, name, &(int){0});
    MPI_Type_size_x(vector, &big);
    CHECK(!strcmp(name, "backwards") && big == 4);
    MPI_Type_free(&vector);
    MPI_Type_get_value_index(MPI_FLOAT, MPI_INT, &type);
    CHECK(type == MPI_FLOAT_INT);
    for (int i = 0; i < 3; i++) {
        i == 0   ? MPI_Type_create_f90_integer(9, &type)
        : i == 1 ? MPI_Type_create_f90_real(15, MPI_UNDEFINED, &type)
                 : MPI_Type_create_f90_complex(15, 300, &type);
        MPI_Type_size_x(type, &big);
        CHECK_EQUAL(big, 4 << i);
    }
    MPI_Get_address(name, &first);
    MPI_Get_address(name + 5, &second);
    CHECK(MPI_Aint_diff(second, first) == 5 && MPI_Aint_add(first, 5) == second);
}

TEST(packing_goes_there_and_back, ALONE)
{
    char packed[64];
    long values[] = {1, -2}, back[2][2];
    count_t room, position = 0, used = 0;
    span_t external_room, external_position = 0, external_used = 0;
    MPI_Pack_size(2, MPI_LONG, WORLD, &room);
    MPI_Pack(values, 2, MPI_LONG, packed, room, &position, WORLD);
    MPI_Unpack(packed, position, &used, back[0], 2, MPI_LONG, WORLD);
    MPI_Pack_external_size("external32", 2, MPI_LONG, &external_room);
    MPI_Pack_external("external32", values, 2, MPI_LONG, packed, external_room, &external_position);
    MPI_Unpack_external("external32", packed, external_position, &external_used, back[1], 2, MPI_LONG);
    CHECK(used == sizeof values && external_used == 8 && external_room == 8);
    CHECK(!memcmp(back[0], values, sizeof values) && !memcmp(back[1], values, sizeof values));
}

static void subtract(void *left, void *right, count_t *length, MPI_Datatype *type)
{
    for (count_t i = 0; *type == MPI_INT && i < *length; i++)
        ((int *)right)[i] = ((int *)left)[i] - ((int *)right)[i];
}

TEST(an_operation_of_the_users, ALONE)
{
    MPI_Op op;
    int commutes, values[] = {1, 2};
    MPI_Op_create(subtract, false, &op);
    MPI_Op_commutative(op, &commutes);
    MPI_Reduce_local((int[]){10, 20}, values, 2, MPI_INT, op);
    CHECK(!commutes && values[0] == 9 && values[1] == 18);
    MPI_Op_free(&op);
}
