/*
 * meet all: an all-to-all, after which rank 0 prints how many hosts there are.
 * meet serve FILE, meet call FILE: two jobs connect by the port name in the file.
 * meet spawn HOST [crash]: spawns two of itself there, twice.
 * Groups that meet print the remote group's size and the host of its rank 0.
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RANKS_MAX = 32 };
static char hosts[RANKS_MAX][MPI_MAX_PROCESSOR_NAME];

/* Returns the number of peers. */
static int exchange(MPI_Comm comm)
{
    int rank, peers, inter, length, out[RANKS_MAX], in[RANKS_MAX];
    char host[MPI_MAX_PROCESSOR_NAME] = "";
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_test_inter(comm, &inter);
    (inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &peers);
    for (int peer = 0; peer < peers; peer++)
        out[peer] = 100 * rank + peer;
    MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, comm);
    for (int peer = 0; peer < peers; peer++)
        if (in[peer] != 100 * peer + rank)
            MPI_Abort(comm, 9);
    MPI_Get_processor_name(host, &length);
    MPI_Allgather(host, sizeof host, MPI_CHAR, hosts, sizeof host, MPI_CHAR, comm);
    return peers;
}

static void greet(MPI_Comm inter, const char *role, int rank)
{
    int peers = exchange(inter);
    if (rank == 0)
        printf("%s met %d on %s\n", role, peers, hosts[0]);
    MPI_Comm_disconnect(&inter);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Comm inter;
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_get_parent(&inter);
    if (inter != MPI_COMM_NULL) {
        if (argc > 1)
            raise(SIGKILL);
        greet(inter, "child", rank);
    } else if (!strcmp(argv[1], "all")) {
        int size = exchange(MPI_COMM_WORLD), changes = 1;
        for (int i = 1; i < size; i++)
            changes += strcmp(hosts[i], hosts[i - 1]) != 0;
        if (rank == 0)
            printf("%d ranks, %d hosts\n", size, changes);
    } else if (!strcmp(argv[1], "serve")) {
        if (rank == 0 && (MPI_Open_port(MPI_INFO_NULL, port) || symlink(port, argv[2])))
            return 1;
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
        greet(inter, "server", rank);
    } else if (!strcmp(argv[1], "call")) {
        while (readlink(argv[2], port, sizeof port - 1) < 0)
            usleep(10000);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
        greet(inter, "caller", rank);
    } else {
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "host", argv[2]);
        for (int round = 0; round < 2; round++) {
            MPI_Comm_spawn(argv[0], argv + 3, 2, info, 0, MPI_COMM_WORLD, &inter, MPI_ERRCODES_IGNORE);
            greet(inter, "parent", rank);
        }
        MPI_Info_free(&info);
    }
    return MPI_Finalize();
}
