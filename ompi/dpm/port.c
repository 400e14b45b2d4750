/* Ports and their published names. A port is a door on the service thread, so it needs no launcher. */
#include "ompi/dpm/dpm.h"

#include "ompi/info/info.h"
#include "ompi/instance/instance.h"
#include "opal/progress/service.h"
#include "opal/progress/wait.h"
#include "opal/util/list.h"
#include "opal/util/system.h"
#include "opal/util/text.h"
#include "orte/runtime/dynamic.h"
#include "orte/util/door.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { REACH_SECONDS = 20, CONNECT_SECONDS = 600 };

typedef struct {
    opal_link_t link;
    char name[ORTE_DOOR_NAME_MAX];
    orte_door_t *door;
    int callers[2]; /* a pipe that holds their sockets' numbers */
    atomic_bool closed;
} port_t;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static opal_link_t ports = {&ports, &ports};

static void admit(int socket, void *port)
{
    if (write(((port_t *)port)->callers[1], &socket, sizeof socket) < 0)
        close(socket);
}

int ompi_open_port(ompi_info_t *info OPAL_UNUSED, char *port_name)
{
    if (ompi_instance_check())
        return MPI_ERR_OTHER;
    port_t *port = opal_alloc(1, sizeof *port);
    if (pipe2(port->callers, O_CLOEXEC | O_NONBLOCK) != 0) {
        free(port);
        return ompi_fail(MPI_ERR_OTHER, "cannot open a port: %s; raise ulimit -n", strerror(errno));
    }
    if (!(port->door = orte_door_open(opal_service_loop(), admit, port, port->name))) {
        close(port->callers[0]);
        close(port->callers[1]);
        free(port);
        return MPI_ERR_OTHER;
    }
    opal_copy_string(port_name, ORTE_DOOR_NAME_MAX, port->name);
    pthread_mutex_lock(&mutex);
    opal_list_append(&ports, &port->link);
    pthread_mutex_unlock(&mutex);
    return MPI_SUCCESS;
}

/* Fails with NULL. */
static port_t *find(const char *name, bool take)
{
    port_t *found = NULL;
    pthread_mutex_lock(&mutex);
    OPAL_LIST_FOREACH (link, &ports)
        if (name && !strcmp(OPAL_CONTAINER_OF(link, port_t, link)->name, name))
            found = OPAL_CONTAINER_OF(link, port_t, link);
    if (found && take)
        opal_list_remove(&found->link);
    pthread_mutex_unlock(&mutex);
    if (!found)
        opal_record_error("port_name is not that of a port which this process has open");
    return found;
}

static void shut(void *port)
{
    orte_door_close(((port_t *)port)->door);
    ((port_t *)port)->closed = true;
    opal_wake_unlocked();
}

int ompi_close_port(const char *port_name)
{
    port_t *port = find(port_name, true);
    if (!port)
        return MPI_ERR_PORT;
    opal_service_post(shut, port);
    OPAL_SLEEP_UNTIL(&opal_channels[0], port->closed);
    for (int socket; read(port->callers[0], &socket, sizeof socket) > 0;)
        close(socket);
    close(port->callers[0]);
    close(port->callers[1]);
    free(port);
    return MPI_SUCCESS;
}

static uint64_t deadline_in(int seconds)
{
    return seconds ? opal_now() + (uint64_t)seconds * OPAL_SECOND : 0;
}

/* A caller who has given up meanwhile is passed over. */
int ompi_port_accept(const char *name, int seconds, ompi_roster_t ours, ompi_roster_t *theirs)
{
    const port_t *port = find(name, false);
    for (uint64_t deadline = deadline_in(seconds); port;) {
        int socket;
        if (read(port->callers[0], &socket, sizeof socket) > 0) {
            bool met = !ompi_roster_send(socket, ours) && !ompi_roster_receive(socket, 0, theirs);
            close(socket);
            if (met)
                return MPI_SUCCESS;
        } else if (ompi_await_readable(port->callers[0], deadline) != OPAL_SUCCESS) {
            return ompi_fail(MPI_ERR_PORT, "nobody has connected within %d s", seconds);
        }
    }
    return MPI_ERR_PORT;
}

typedef struct {
    const char *name;
    ompi_info_t *info;
} call_t;

static int time_limit(const call_t *call, int *seconds)
{
    char text[MPI_MAX_INFO_VAL + 1];
    int64_t number;
    if (!ompi_info_value(call->info, "timeout", text))
        return MPI_SUCCESS;
    if (!opal_parse_integer(opal_trim(text), false, &number) || number < 0 || number > INT32_MAX)
        return ompi_fail(MPI_ERR_INFO_VALUE, "the timeout is \"%.100s\", and must be a number of seconds", text);
    *seconds = (int)number;
    return MPI_SUCCESS;
}

static int swap_as_server(void *call, ompi_roster_t ours, ompi_roster_t *theirs)
{
    int seconds = 0, rc = time_limit(call, &seconds);
    return rc ? rc : ompi_port_accept(((call_t *)call)->name, seconds, ours, theirs);
}

static int swap_as_client(void *argument, ompi_roster_t ours, ompi_roster_t *theirs)
{
    const call_t *call = argument;
    int seconds = CONNECT_SECONDS, rc = time_limit(call, &seconds);
    if (rc != MPI_SUCCESS)
        return rc;
    uint64_t deadline = deadline_in(seconds);
    int socket =
        orte_door_enter(call->name ? call->name : "", seconds ? OPAL_MIN(seconds, REACH_SECONDS) : REACH_SECONDS);
    if (socket < 0)
        return MPI_ERR_PORT;
    if (ompi_roster_receive(socket, deadline, theirs) != OPAL_SUCCESS || ompi_roster_send(socket, ours) != OPAL_SUCCESS)
        rc = ompi_fail(MPI_ERR_PORT, "the port has not accepted the connection: %s", opal_last_error());
    close(socket);
    return rc;
}

int ompi_comm_accept(const char *port_name, ompi_info_t *info, int root, ompi_comm_t *comm, ompi_comm_t **newcomm)
{
    int rc = ompi_comm_require(comm, false);
    return rc ? rc : ompi_dpm_meet(comm, root, swap_as_server, &(call_t){port_name, info}, newcomm);
}

int ompi_comm_connect(const char *port_name, ompi_info_t *info, int root, ompi_comm_t *comm, ompi_comm_t **newcomm)
{
    int rc = ompi_comm_require(comm, false);
    return rc ? rc : ompi_dpm_meet(comm, root, swap_as_client, &(call_t){port_name, info}, newcomm);
}

int ompi_publish_name(const char *service_name, ompi_info_t *info OPAL_UNUSED, const char *port_name)
{
    if (strlen(port_name) >= ORTE_DOOR_NAME_MAX)
        return ompi_fail(MPI_ERR_PORT, "port_name has %zu characters, and no port's has more than %d",
                         strlen(port_name), ORTE_DOOR_NAME_MAX - 1);
    return ompi_instance_check()                   ? MPI_ERR_OTHER
           : orte_publish(service_name, port_name) ? MPI_ERR_SERVICE
                                                   : MPI_SUCCESS;
}

int ompi_unpublish_name(const char *service_name, ompi_info_t *info OPAL_UNUSED, const char *port_name OPAL_UNUSED)
{
    return ompi_instance_check() ? MPI_ERR_OTHER : orte_unpublish(service_name) ? MPI_ERR_SERVICE : MPI_SUCCESS;
}

int ompi_lookup_name(const char *service_name, ompi_info_t *info OPAL_UNUSED, char *port_name)
{
    if (ompi_instance_check())
        return MPI_ERR_OTHER;
    return orte_look_up(service_name, port_name, ORTE_DOOR_NAME_MAX) ? MPI_ERR_NAME : MPI_SUCCESS;
}
