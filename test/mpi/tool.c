/* The tool information interface. */
#include "harness.h"

#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define OK(call) CHECK_EQUAL(call, MPI_SUCCESS)

static void start(void)
{
    OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &(int){0}));
}

static MPI_T_cvar_handle cvar(const char *name)
{
    MPI_T_cvar_handle handle;
    int index;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &(int){0}));
    return handle;
}

static MPI_T_pvar_handle pvar(MPI_T_pvar_session session, const char *name, int its_class)
{
    MPI_T_pvar_handle handle;
    int index;
    OK(MPI_T_pvar_get_index(name, its_class, &index));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &(int){0}));
    return handle;
}

static long long value_of(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    unsigned long long value;
    OK(MPI_T_pvar_read(session, handle, &value));
    return (long long)value;
}

TEST(everything_is_in_one_category, .ranks = "1", .btls = "self", .starts_itself = true)
{
    int categories, totals[3], found[3] = {0}, indices[200], stamp, index;
    CHECK_EQUAL(MPI_T_cvar_get_num(totals), MPI_T_ERR_NOT_INITIALIZED);
    start();
    OK(MPI_T_category_get_num(&categories) || MPI_T_category_changed(&stamp));
    OK(MPI_T_cvar_get_num(&totals[0]) || MPI_T_pvar_get_num(&totals[1]) || MPI_T_event_get_num(&totals[2]));
    for (int i = 0; i < categories; i++) {
        char name[100], member[100];
        int counts[4], length = 0;
        OK(MPI_T_category_get_info(i, NULL, &length, NULL, NULL, &counts[0], &counts[1], &counts[3]));
        OK(MPI_T_category_get_info(i, name, &length, NULL, NULL, NULL, NULL, NULL));
        OK(MPI_T_category_get_index(name, &index) || MPI_T_category_get_num_events(i, &counts[2]));
        CHECK(index == i && length == (int)strlen(name) + 1);
        for (int list = 0; list < 4; list++) {
            OK((list == 0   ? MPI_T_category_get_cvars
                : list == 1 ? MPI_T_category_get_pvars
                : list == 2 ? MPI_T_category_get_events
                            : MPI_T_category_get_categories)(i, 200, indices));
            for (int k = 0; k < counts[list]; k++) {
                int at = indices[k], room = sizeof member;
                OK(list == 0   ? MPI_T_cvar_get_info(at, member, &room, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
                   : list == 1 ? MPI_T_pvar_get_info(at, member, &room, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
                   : list == 2 ? MPI_T_event_get_info(at, member, &room, 0, 0, 0, 0, 0, 0, 0, 0, 0)
                               : MPI_T_category_get_info(at, member, &room, NULL, NULL, NULL, NULL, NULL));
                CHECK(!strncmp(member, name, strlen(name)));
            }
            found[list % 3] += list < 3 ? counts[list] : 0;
        }
    }
    CHECK(!memcmp(found, totals, sizeof found) && totals[0] > 30 && totals[1] > 0 && totals[2] > 0);
    CHECK_EQUAL(MPI_T_category_get_cvars(categories, 1, indices), MPI_T_ERR_INVALID_INDEX);
    CHECK_EQUAL(MPI_T_cvar_get_index("nothing", &index), MPI_T_ERR_INVALID_NAME);
    OK(MPI_T_finalize());
    CHECK_EQUAL(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
}

TEST(a_control_variable_takes_effect, .settings = "pml_ob1_eager_budget=3k", .starts_itself = true)
{
    unsigned long long bytes;
    char text[2048];
    int index, number, done;
    MPI_T_enum ways;
    MPI_Datatype type;
    MPI_Request request;
    start();
    MPI_T_cvar_handle budget = cvar("pml_ob1_eager_budget"), way = cvar("pml_ob1_long_way"), coll = cvar("coll"),
                      spin = cvar("opal_spin_time"), stale = spin;
    OK(MPI_T_cvar_read(budget, &bytes));
    CHECK_EQUAL(bytes, 3072);
    OK(MPI_T_cvar_write(budget, &(unsigned long long){0}) || MPI_T_cvar_write(coll, "^sm"));
    CHECK_EQUAL(MPI_T_cvar_write(coll, "tuna"), MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_read(coll, text));
    CHECK(!strcmp(text, "^sm"));
    OK(MPI_T_cvar_get_index("pml_ob1_long_way", &index));
    OK(MPI_T_cvar_get_info(index, NULL, NULL, NULL, &type, &ways, NULL, NULL, NULL, NULL));
    OK(MPI_T_enum_get_info(ways, &number, NULL, NULL));
    CHECK(type == MPI_INT && MPI_T_cvar_write(way, &number) == MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_read(way, &index) || MPI_T_enum_get_item(ways, index, &number, text, &(int){sizeof text}));
    CHECK(number == index && !strcmp(text, "auto"));

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Isend(&rank, 1, MPI_INT, rank, 0, WORLD, &request);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done); /* with no budget, even this waits for its receive */
    MPI_Recv(&number, 1, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(MPI_T_cvar_write(budget, &bytes), MPI_T_ERR_CVAR_SET_NEVER);
    CHECK_EQUAL(MPI_T_cvar_write(spin, &(int){-1}), MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_write(spin, &(int){7}));
    MPI_Finalize();
    OK(MPI_T_cvar_read(spin, &number) || MPI_T_cvar_handle_free(&spin));
    CHECK(number == 7 && spin == MPI_T_CVAR_HANDLE_NULL && MPI_T_cvar_read(stale, &number) == MPI_T_ERR_INVALID_HANDLE);
    OK(MPI_T_finalize());
}

TEST(counters_follow_the_messages, .ranks = "1", .btls = "self")
{
    static char data[100000], into[sizeof data];
    MPI_T_pvar_session session, other;
    MPI_Request requests[4];
    unsigned long long value;
    start();
    OK(MPI_T_pvar_session_create(&session));
    OK(MPI_T_pvar_session_create(&other));
    MPI_T_pvar_handle sent = pvar(session, "pml_ob1_messages_sent", MPI_T_PVAR_CLASS_COUNTER),
                      bytes = pvar(session, "pml_ob1_bytes_sent", MPI_T_PVAR_CLASS_AGGREGATE),
                      arrived = pvar(session, "pml_ob1_bytes_arrived", MPI_T_PVAR_CLASS_AGGREGATE),
                      posted = pvar(session, "pml_ob1_posted_queue_length", MPI_T_PVAR_CLASS_LEVEL),
                      waiting = pvar(session, "pml_ob1_unexpected_queue_length", MPI_T_PVAR_CLASS_LEVEL),
                      idle = pvar(other, "pml_ob1_messages_sent", MPI_T_PVAR_CLASS_COUNTER);
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    for (int round = 1; round <= 300; round++) { /* enough for the shortest paths to come into use */
        MPI_Irecv(into, 8, MPI_CHAR, 0, 1, WORLD, &requests[0]);
        MPI_Irecv(into + 8, 8, MPI_CHAR, 0, 9, WORLD, &requests[1]);
        CHECK_EQUAL(value_of(session, posted), 2);
        MPI_Send(data, 8, MPI_CHAR, 0, 1, WORLD);
        MPI_Isend(data, 100, MPI_CHAR, 0, 2, WORLD, &requests[2]);
        MPI_Isend(data, sizeof data, MPI_CHAR, 0, 3, WORLD, &requests[3]);
        MPI_Probe(0, 3, WORLD, MPI_STATUS_IGNORE);
        CHECK(value_of(session, posted) == 1 && value_of(session, waiting) == 2);
        MPI_Cancel(&requests[1]);
        for (int tag = 2; tag <= 3; tag++)
            MPI_Recv(into, sizeof into, MPI_CHAR, 0, tag, WORLD, MPI_STATUS_IGNORE);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        CHECK(value_of(session, posted) == 0 && value_of(session, waiting) == 0);
        CHECK_EQUAL(value_of(session, bytes), round * (108 + sizeof data));
    }
    CHECK(value_of(session, arrived) == value_of(session, bytes) && value_of(other, idle) == 0);
    OK(MPI_T_pvar_stop(session, sent) || MPI_T_pvar_reset(session, bytes));
    OK(MPI_T_pvar_write(session, arrived, &(unsigned long long){1000}));
    MPI_Sendrecv(data, 5, MPI_CHAR, 0, 0, into, 5, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    OK(MPI_T_pvar_readreset(session, sent, &value));
    CHECK(value == 900 && value_of(session, sent) == 0);
    CHECK(value_of(session, bytes) == 5 && value_of(session, arrived) == 1005);
    CHECK_EQUAL(MPI_T_pvar_stop(session, posted), MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK_EQUAL(MPI_T_pvar_reset(session, posted), MPI_T_ERR_PVAR_NO_WRITE);
    CHECK_EQUAL(MPI_T_pvar_read(other, sent, &value), MPI_T_ERR_INVALID_HANDLE);
    OK(MPI_T_pvar_handle_free(session, &sent) || MPI_T_pvar_session_free(&session));
    CHECK_EQUAL(MPI_T_pvar_read(session, bytes, &value), MPI_T_ERR_INVALID_SESSION);
    OK(MPI_T_finalize());
}

/* Rank 1 goes on being late until rank 0 has slept. */
TEST(sleeps_are_counted, .settings = "opal_yield_time=0")
{
    MPI_T_pvar_session session;
    double seconds = 0;
    start();
    OK(MPI_T_pvar_session_create(&session));
    MPI_T_pvar_handle sleeps = pvar(session, "opal_sleeps", MPI_T_PVAR_CLASS_COUNTER),
                      time = pvar(session, "opal_sleep_time", MPI_T_PVAR_CLASS_TIMER);
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    for (int slept = 0, round = 0; !slept; round++) {
        CHECK(round < 3000);
        usleep(10000 * (unsigned)rank);
        slept = rank == 0 && value_of(session, sleeps) > 0;
        MPI_Allreduce(MPI_IN_PLACE, &slept, 1, MPI_INT, MPI_MAX, WORLD);
    }
    OK(MPI_T_pvar_read(session, time, &seconds));
    CHECK(rank || seconds > 0);
    OK(MPI_T_finalize());
}

typedef struct {
    int64_t calls, last[3], dropped;
    MPI_Count time;
    bool freed;
} log_t;

static void on_event(MPI_T_event_instance event, MPI_T_event_registration registration, MPI_T_cb_safety safety,
                     void *data)
{
    log_t *log = data;
    int64_t tag;
    int source;
    OK(MPI_T_event_copy(event, log->last) || MPI_T_event_read(event, 1, &tag));
    OK(MPI_T_event_get_timestamp(event, &log->time) || MPI_T_event_get_source(event, &source));
    CHECK(registration && tag == log->last[1] && source == 0 && safety <= MPI_T_CB_REQUIRE_MPI_RESTRICTED);
    CHECK_EQUAL(MPI_T_event_read(event, 3, &tag), MPI_T_ERR_INVALID_INDEX);
    log->calls++;
}

static void on_dropped(MPI_Count count, MPI_T_event_registration registration, int source, MPI_T_cb_safety safety,
                       void *data)
{
    CHECK(registration && source == 0 && safety == MPI_T_CB_REQUIRE_NONE);
    ((log_t *)data)->dropped += count;
}

static void on_free(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *data)
{
    ((log_t *)data)->freed = registration && safety == MPI_T_CB_REQUIRE_NONE;
}

static void check_no_hints(MPI_Info *info)
{
    int keys;
    MPI_Info_get_nkeys(*info, &keys);
    CHECK_EQUAL(keys, 0);
    MPI_Info_free(info);
}

TEST(events_come_at_once_or_are_kept, .ranks = "1", .btls = "self")
{
    enum { MESSAGES = 70000 };
    static const MPI_T_cb_safety safeties[] = {MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_T_CB_REQUIRE_NONE};
    MPI_T_event_registration registrations[2];
    log_t logs[2] = {0};
    MPI_Datatype types[3] = {0};
    MPI_Aint places[3] = {0};
    MPI_Count before, after, ticks;
    MPI_Info info;
    int index, elements = 2, sources;
    start();
    OK(MPI_T_event_get_index("pml_ob1_message_unexpected", &index));
    OK(MPI_T_event_get_info(index, NULL, NULL, NULL, types, places, &elements, NULL, &info, NULL, NULL, NULL));
    CHECK(elements == 3 && types[1] == MPI_INT64_T && places[1] == 8 && !types[2] && !places[2]);
    check_no_hints(&info);
    for (int i = 0; i < 2; i++) {
        OK(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registrations[i]));
        OK(MPI_T_event_register_callback(registrations[i], safeties[i], MPI_INFO_NULL, &logs[i], on_event));
        OK(MPI_T_event_set_dropped_handler(registrations[i], on_dropped));
    }
    OK(MPI_T_event_handle_set_info(registrations[0], MPI_INFO_ENV) ||
       MPI_T_event_handle_get_info(registrations[0], &info));
    check_no_hints(&info);
    OK(MPI_T_event_callback_set_info(registrations[0], safeties[0], MPI_INFO_ENV) ||
       MPI_T_event_callback_get_info(registrations[0], safeties[0], &info));
    check_no_hints(&info);
    OK(MPI_T_source_get_num(&sources) || MPI_T_source_get_info(0, NULL, NULL, NULL, NULL, NULL, &ticks, NULL, NULL));
    OK(MPI_T_source_get_timestamp(0, &before));
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Send(&i, 1, MPI_INT, 0, i, WORLD);
        MPI_Probe(0, i, WORLD, MPI_STATUS_IGNORE);
        CHECK(logs[0].calls == i + 1 && logs[0].last[1] == i && logs[0].last[2] == sizeof i && !logs[1].calls);
        MPI_Recv(&index, 1, MPI_INT, 0, i, WORLD, MPI_STATUS_IGNORE);
    }
    OK(MPI_T_source_get_timestamp(0, &after));
    for (int i = 0; i < 2; i++) {
        OK(MPI_T_event_handle_free(registrations[i], &logs[i], on_free));
        CHECK(logs[i].freed && logs[i].calls + logs[i].dropped == MESSAGES && logs[i].calls > 60000);
        CHECK(before < logs[i].time && logs[i].time < after);
    }
    CHECK(sources == 1 && ticks == 1000000000);
    CHECK_EQUAL(MPI_T_event_set_dropped_handler(registrations[0], NULL), MPI_T_ERR_INVALID_HANDLE);
    OK(MPI_T_finalize());
}
