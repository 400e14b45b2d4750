/* Two ranks pass local variables as buffers. A comment marks each line that a report must name. */
#include <mpi.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static void receive(void *buffer, int count, MPI_Datatype type)
{
    MPI_Request request;
    MPI_Irecv(buffer, count, type, 0, 0, MPI_COMM_SELF, &request); /* small */
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void wrong(void)
{
    int row[4] = {0};
    receive(row + 1, 4, MPI_INT);
    {
        long wide[1][2] = {{0}};
        MPI_Bcast((void *)wide, 1, MPI_FLOAT, 0, WORLD); /* typed */
    }

    /* The second rank's block lies past the end, in the variable's padding or in its neighbour. */
    char one = 0;
    MPI_Request request;
    MPI_Scatter(&one, 1, MPI_CHAR, row, 1, MPI_CHAR, 0, WORLD); /* blocks */

    int page = getpagesize();
    char *pages = mmap(NULL, 3 * (size_t)page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages + page, (size_t)page);
    MPI_Irecv(pages, 3 * page, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request); /* unmapped */
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void right(int length)
{
    double matrix[2][3] = {{0}};
    struct {
        int number;
        double reals[2];
    } record = {0};
    _Alignas(double) char raw[16] = {0};
    long long wide = 0;
    int varying[length];

    receive(matrix[1], 3, MPI_DOUBLE);
    receive(matrix, sizeof matrix, MPI_BYTE);
    receive(matrix, 3, MPI_C_DOUBLE_COMPLEX);
    receive(record.reals, 2, MPI_DOUBLE);
    receive(raw, 2, MPI_DOUBLE);
    receive(&wide, 1, MPI_INT64_T);
    receive(varying, length, MPI_INT);
    receive((double[]){1, 2, 3, 4, 5}, 5, MPI_DOUBLE);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DOUBLE, matrix, 3, MPI_DOUBLE, WORLD);
    {
        int first[20];
        receive(first, 20, MPI_INT);
    }
    {
        float second[40];
        receive(second, 40, MPI_FLOAT);
    }

    /* A datatype may lead from one variable to another. */
    MPI_Aint from, to;
    MPI_Datatype other;
    MPI_Get_address(&wide, &from);
    MPI_Get_address(matrix, &to);
    MPI_Type_create_hindexed_block(1, 6, (MPI_Aint[]){MPI_Aint_diff(to, from)}, MPI_DOUBLE, &other);
    MPI_Type_commit(&other);
    receive(&wide, 1, other);
    MPI_Type_free(&other);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (!strcmp(argv[1], "wrong"))
        wrong();
    else
        right(50 * argc);
    return MPI_Finalize();
}
