/* Prints how often MPI searches the dynamic loader's list: up to the first messages, and then in later ones. */
#include <dlfcn.h>
#include <link.h>
#include <mpi.h>
#include <stdio.h>

static _Thread_local int searches;

int dl_iterate_phdr(int (*callback)(struct dl_phdr_info *, size_t, void *), void *data)
{
    searches++;
    return ((__typeof__(&dl_iterate_phdr))dlsym(RTLD_NEXT, "dl_iterate_phdr"))(callback, data);
}

static void send_to_self(void)
{
    for (int i = 0, echo; i < 1000; i++)
        MPI_Sendrecv(&i, 1, MPI_INT, 0, 0, &echo, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    send_to_self();
    int at_start = searches;
    send_to_self();
    printf("%d %d\n", at_start, searches - at_start);
    MPI_Finalize();
    return 0;
}
