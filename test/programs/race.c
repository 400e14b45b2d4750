/* Reads a receive buffer while another thread has the library fill it. */
#include <mpi.h>
#include <pthread.h>

static char buffer[1000];

static void *receive(void *unused)
{
    static char sent[sizeof buffer];
    MPI_Sendrecv(sent, sizeof sent, MPI_CHAR, 0, 0, buffer, sizeof buffer, MPI_CHAR, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    return unused;
}

int main(void)
{
    int provided;
    pthread_t thread;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    pthread_create(&thread, NULL, receive, NULL);
    char seen = *(volatile char *)buffer;
    pthread_join(thread, NULL);
    MPI_Finalize();
    return seen;
}
