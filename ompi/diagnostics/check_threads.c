/*
 * Checks how threads call MPI. The calls that are in progress are kept in a list, with which each new one is compared.
 * So two calls count as concurrent only if they really have overlapped in this run.
 */
#include "ompi/diagnostics/checker.h"

#include "ompi/diagnostics/internal.h"
#include "ompi/diagnostics/report.h"
#include "ompi/instance/instance.h"

/* The outermost call of each thread that is in MPI. ompi_diagnostics_mutex guards it. */
static opal_link_t calls = {&calls, &calls};

/* These are copies, since the other thread's call may return at any time. The name is NULL if there is no such call. */
typedef struct {
    const char *name;
    ompi_source_location_t *location;
} other_call_t;

/* A call in a callback, or on a thread of the library, is not the program's choice of thread. */
static bool is_programs_own(const ompi_call_t *call)
{
    return !call->outer && !ompi_thread_is_helping;
}

/* A session or OpenSHMEM has a thread level of its own, and a call does not show whose it is. */
static bool has_only_world_model(void)
{
    return ompi_world_state == OMPI_WORLD_INITIALIZED && ompi_instance.users == 1;
}

/* The caller holds the mutex. Without a communicator, any call will do. */
static other_call_t find_other_call(const ompi_comm_t *collective_on)
{
    OPAL_LIST_FOREACH (link, &calls) {
        const ompi_call_t *other = OPAL_CONTAINER_OF(link, ompi_call_t, link);
        if (!collective_on || (other->comm == collective_on && ompi_call_is_collective(other)))
            return (other_call_t){other->name, other->location};
    }
    return (other_call_t){0};
}

/* The location may be NULL. It is then looked for only if there is a mistake. */
static void check_level(const char *name, ompi_source_location_t *location, bool is_finalize, other_call_t other)
{
    if (!has_only_world_model())
        return;

    int level = ompi_instance.world_thread_level;
    bool needs_main = is_finalize || level == MPI_THREAD_SINGLE || level == MPI_THREAD_FUNNELED;
    bool is_wrong_thread = needs_main && !pthread_equal(pthread_self(), ompi_instance.main_thread);
    bool is_unserialized = other.name && (is_finalize || level == MPI_THREAD_SERIALIZED);
    if (!is_wrong_thread && !is_unserialized)
        return;

    if (!location)
        location = ompi_source_location_of_caller(NULL);
    const char *rule = is_finalize ? "the standard" : ompi_thread_level_name(level);
    if (is_wrong_thread)
        ompi_report_diagnostic(OMPI_SEVERITY_MISTAKE, location,
                               "a thread other than the main one called %s at %s, which %s forbids", name,
                               ompi_source_location_text(location), rule);
    else
        ompi_report_diagnostic(
            OMPI_SEVERITY_MISTAKE, location, "a thread called %s at %s while another was in %s at %s, which %s forbids",
            name, ompi_source_location_text(location), other.name, ompi_source_location_text(other.location), rule);
}

void ompi_check_local_call(const char *name)
{
    if (!ompi_diagnostics_config.check || ompi_current_call || ompi_thread_is_helping)
        return;

    pthread_mutex_lock(&ompi_diagnostics_mutex);
    other_call_t other = find_other_call(NULL);
    pthread_mutex_unlock(&ompi_diagnostics_mutex);
    check_level(name, NULL, false, other);
}

void ompi_check_thread_enter(ompi_call_t *call)
{
    if (!is_programs_own(call))
        return;

    pthread_mutex_lock(&ompi_diagnostics_mutex);
    other_call_t any = find_other_call(NULL);
    other_call_t collective = ompi_call_is_collective(call) ? find_other_call(call->comm) : (other_call_t){0};
    opal_list_append(&calls, &call->link);
    pthread_mutex_unlock(&ompi_diagnostics_mutex);

    check_level(call->name, call->location, call->kind == OMPI_CALL_END, any);

    /* The ranks may match the two calls in different orders, so any later result could be wrong. */
    if (collective.name)
        ompi_report_diagnostic(OMPI_SEVERITY_FATAL, NULL,
                               "concurrent collectives on %s: a thread of rank %u called %s at %s while another was in "
                               "%s at %s",
                               ompi_comm_label(call->comm), opal_name_rank(opal_self.name), call->name,
                               ompi_source_location_text(call->location), collective.name,
                               ompi_source_location_text(collective.location));
}

void ompi_check_thread_leave(ompi_call_t *call)
{
    if (!is_programs_own(call))
        return;

    pthread_mutex_lock(&ompi_diagnostics_mutex);
    opal_list_remove(&call->link);
    pthread_mutex_unlock(&ompi_diagnostics_mutex);
}
