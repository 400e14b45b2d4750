/* It is only compiled, as C and as C++. Clang must warn of the lines that are marked, and of no other. */
#include <mpi.h>

#define WORLD MPI_COMM_WORLD

struct point {
    double x, y;
};
enum colour { RED, GREEN };

/* The functions' addresses can be taken. */
__typeof__(MPI_Send) *sends[] = {MPI_Send, &MPI_Ssend};

/* A profiling tool can define them. */
int MPI_Bcast(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm)
{
    return PMPI_Bcast(buffer, count, datatype, root, comm);
}

void fitting(int count, MPI_Datatype type, void *raw);
void fitting(int count, MPI_Datatype type, void *raw)
{
    static const int constant = 1;
    static int row[4];
    static long long wide;
    static double matrix[2][2];
    static char bytes[16];
    static struct point point;
    static enum colour colour;

    MPI_Send(&constant, 1, MPI_INT, 0, 0, WORLD);
    MPI_Send(0, count, MPI_INT, 0, 0, WORLD);
    MPI_Send(NULL, count, MPI_INT, 0, 0, WORLD);
    MPI_Send(MPI_BOTTOM, count, MPI_INT, 0, 0, WORLD);
    MPI_Send(row, 0, MPI_DOUBLE, 0, 0, WORLD);
    MPI_Bcast(row, count, type, 0, WORLD);
    MPI_Bcast(row, count, MPI_BYTE, 0, WORLD);
    MPI_Bcast(row, count, MPI_CHAR, 0, WORLD);
    MPI_Bcast(row, 1, MPI_2INT, 0, WORLD);
    MPI_Bcast(&row, 4, MPI_INT, 0, WORLD);
    MPI_Bcast(&wide, 1, MPI_INT64_T, 0, WORLD);
    MPI_Bcast(matrix, 4, MPI_DOUBLE, 0, WORLD);
    MPI_Bcast(matrix[0], 1, MPI_C_DOUBLE_COMPLEX, 0, WORLD);
    MPI_Bcast(bytes, 2, MPI_DOUBLE, 0, WORLD);
    MPI_Bcast(raw, 2, MPI_DOUBLE, 0, WORLD);
    MPI_Bcast(&point, 2, MPI_DOUBLE, 0, WORLD);
    MPI_Bcast(&colour, 1, MPI_INT, 0, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, row, 4, MPI_INT, MPI_SUM, WORLD);
    MPI_Gather(row, 1, MPI_INT, row, 1, MPI_DOUBLE, 1, WORLD); /* as on a rank that is not the root */
}

/* NOLINTBEGIN(clang-diagnostic-type-safety) */
void unfitting(int count, int *integers, const float *reals, MPI_Win window, MPI_File file);
void unfitting(int count, int *integers, const float *reals, MPI_Win window, MPI_File file)
{
    MPI_Send(reals, count, MPI_DOUBLE, 0, 0, WORLD);                       /* warning */
    MPI_Send_c(reals, 1, MPI_INT, 0, 0, WORLD);                            /* warning */
    MPI_Recv(integers, 1, MPI_UNSIGNED, 0, 0, WORLD, MPI_STATUS_IGNORE);   /* warning */
    MPI_Allreduce(MPI_IN_PLACE, integers, 1, MPI_INT64_T, MPI_SUM, WORLD); /* warning */
    MPI_Gather(reals, 1, MPI_INT, NULL, 1, MPI_INT, 0, WORLD);             /* warning */
    MPI_Put(reals, 1, MPI_INT, 0, 0, 1, MPI_INT, window);                  /* warning */
    MPI_File_write_all(file, integers, 1, MPI_FLOAT, MPI_STATUS_IGNORE);   /* warning */
}

/* NOLINTEND(clang-diagnostic-type-safety) */

#ifdef __cplusplus
template <class Function> int forward(Function function, const int *data)
{
    return function(data, 1, MPI_INT, 0, 0, WORLD);
}
int forwarded(const int *data);
int forwarded(const int *data)
{
    return forward(MPI_Send, data);
}
#endif
