/* What applications do. Senders write their data anew for every step, and every step checks what it has received. */
#include "benchmark.h"

enum { FACES = 6, EDGES = 12, NEIGHBOURS = 26, MANY = 512, DOUBLES_IN_LINE = 8 };

#define OUT ((double *)out)
#define IN ((double *)in)

static MPI_Request requests[2 * MANY];
static int counts[RANKS_MAX], other_counts[RANKS_MAX], displacements[RANKS_MAX];
static MPI_Datatype type;
static MPI_Op own_sum;
static MPI_Win window;
static MPI_File file;

static int doubles(void)
{
    return bytes / (int)sizeof(double);
}

/* A new value on every cache line and at the end, as a solver has. */
static void fill(double *data, int count, long value)
{
    for (int i = 0; i < count; i += DOUBLES_IN_LINE)
        data[i] = (double)value;
    data[count - 1] = (double)value;
}

static void expect_value(double found, long wanted)
{
    expect(found == (double)wanted, "a value that was received");
}

/* Messages. */

static int exchange(long step)
{
    fill(OUT, doubles(), step + rank);
    MPI_Irecv(in, doubles(), MPI_DOUBLE, left(), 0, WORLD, &requests[0]);
    MPI_Isend(out, doubles(), MPI_DOUBLE, right(), 0, WORLD, &requests[1]);
    complete(2, requests);
    expect_value(IN[doubles() - 1], step + left());
    return 1;
}

/* Six faces of `bytes`, twelve edges and eight corners, by persistent requests. */
static int halo_doubles;

static void set_up_stencil(void)
{
    halo_doubles = 0;
    for (int i = 0; i < NEIGHBOURS; i++) {
        int count = i < FACES ? doubles() : i < FACES + EDGES ? 64 : 1;
        MPI_Recv_init(IN + halo_doubles, count, MPI_DOUBLE, left(), i, WORLD, &requests[i]);
        MPI_Send_init(OUT + halo_doubles, count, MPI_DOUBLE, right(), i, WORLD, &requests[NEIGHBOURS + i]);
        halo_doubles += count;
    }
}

static int stencil(long step)
{
    fill(OUT, halo_doubles, step + rank);
    MPI_Startall(2 * NEIGHBOURS, requests);
    complete(2 * NEIGHBOURS, requests);
    expect_value(IN[halo_doubles - 1], step + left());
    return 1;
}

static void free_stencil(void)
{
    for (int i = 0; i < 2 * NEIGHBOURS; i++)
        MPI_Request_free(&requests[i]);
}

/* The boundary of an unstructured mesh: short runs at uneven places. */
static void set_up_mesh_boundary(void)
{
    enum { RUNS = 4096 };
    static int lengths[RUNS], places[RUNS];
    unsigned seed = 1;
    int end = 0;
    for (int i = 0; i < RUNS; i++) {
        places[i] = end;
        lengths[i] = 1 + (int)(seed >> 16) % 3;
        end += lengths[i] + 1 + (int)(seed >> 20) % 9;
        seed = seed * 1103515245 + 12345;
    }
    MPI_Type_indexed(RUNS, lengths, places, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
}

/* Some fields of an array of structures. */
static void set_up_particles(void)
{
    typedef struct {
        double position[3], force[3];
        int id;
        char kind;
        double charge;
    } particle_t;
    MPI_Aint places[] = {0, offsetof(particle_t, id), offsetof(particle_t, kind), offsetof(particle_t, charge)};
    MPI_Datatype particle;
    MPI_Type_create_struct(4, (int[]){3, 1, 1, 1}, places, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT, MPI_CHAR, MPI_DOUBLE},
                           &particle);
    MPI_Type_contiguous(bytes / (int)sizeof(particle_t), particle, &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&particle);
}

static int exchange_type(long step)
{
    fill(OUT, 1, step + rank);
    MPI_Sendrecv(out, 1, type, right(), 0, in, 1, type, left(), 0, WORLD, MPI_STATUS_IGNORE);
    expect_value(IN[0], step + left());
    return 1;
}

static void free_type(void)
{
    MPI_Type_free(&type);
}

/* Nobody knows who will send to it: synchronous sends, probes and a nonblocking barrier. */
static int sparse_exchange(long step)
{
    enum { SENDS = 4 };
    int tag = (int)(step % 2);
    for (int i = 0; i < SENDS; i++)
        MPI_Issend(out, bytes, MPI_BYTE, right(), tag, WORLD, &requests[i]);

    int has_sent = 0, is_done = 0, received = 0;
    while (!is_done) {
        int found;
        MPI_Status status;
        MPI_Iprobe(MPI_ANY_SOURCE, tag, WORLD, &found, &status);
        if (found)
            MPI_Recv(in, bytes, MPI_BYTE, status.MPI_SOURCE, tag, WORLD, MPI_STATUS_IGNORE);
        received += found;

        if (has_sent) {
            MPI_Test(&requests[SENDS], &is_done, MPI_STATUS_IGNORE);
            continue;
        }
        MPI_Testall(SENDS, requests, &has_sent, MPI_STATUSES_IGNORE);
        if (has_sent)
            MPI_Ibarrier(WORLD, &requests[SENDS]);
    }
    expect(received == SENDS, "the number of messages");
    return 1;
}

/* Each of many receives is handled as it completes. */
static int wait_any(long step)
{
    for (int i = 0; i < MANY; i++)
        MPI_Irecv(IN + (ptrdiff_t)i * doubles(), bytes, MPI_BYTE, left(), i, WORLD, &requests[i]);
    fill(OUT, 1, step);
    for (int i = 0; i < MANY; i++)
        MPI_Isend(out, bytes, MPI_BYTE, right(), i, WORLD, &requests[MANY + i]);

    for (int i = 0; i < MANY; i++) {
        int index;
        MPI_Waitany(MANY, requests, &index, MPI_STATUS_IGNORE);
        expect_value(IN[(ptrdiff_t)index * doubles()], step);
    }
    MPI_Waitall(MANY, requests + MANY, MPI_STATUSES_IGNORE);
    return MANY;
}

/* Collectives. */

static int transpose(long step)
{
    fill(OUT, doubles() * size, step + rank);
    MPI_Alltoall(out, doubles(), MPI_DOUBLE, in, doubles(), MPI_DOUBLE, WORLD);
    expect_value(IN[(ptrdiff_t)left() * doubles()], step + left());
    return 1;
}

/* Blocks of uneven sizes, after their counts have been exchanged, as in a sort. */
static int redistribute(long step)
{
    for (int i = 0; i < size; i++) {
        counts[i] = doubles() / 4 * (int)(1 + (step + rank + 3L * i) % 4);
        displacements[i] = i * doubles();
        fill(OUT + displacements[i], counts[i], step + rank);
    }
    MPI_Alltoall(counts, 1, MPI_INT, other_counts, 1, MPI_INT, WORLD);
    MPI_Alltoallv(out, counts, displacements, MPI_DOUBLE, in, other_counts, displacements, MPI_DOUBLE, WORLD);
    expect_value(IN[displacements[left()] + other_counts[left()] - 1], step + left());
    return 1;
}

static int share_vector(long step)
{
    for (int i = 0; i < size; i++) {
        counts[i] = doubles() - i;
        displacements[i] = i * doubles();
    }
    fill(IN + displacements[rank], counts[rank], step + rank);
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, counts, displacements, MPI_DOUBLE, WORLD);
    expect_value(IN[displacements[left()] + counts[left()] - 1], step + left());
    return 1;
}

static int scatter_gather(long step)
{
    if (rank == 0)
        fill(OUT, doubles() * size, step);
    MPI_Scatter(out, doubles(), MPI_DOUBLE, in, doubles(), MPI_DOUBLE, 0, WORLD);
    fill(IN, doubles(), (long)IN[0] + 1);
    MPI_Gather(in, doubles(), MPI_DOUBLE, out, doubles(), MPI_DOUBLE, 0, WORLD);
    if (rank == 0)
        expect_value(OUT[doubles() * size - 1], step + 1);
    return 1;
}

static int reduce_bcast(long step)
{
    fill(OUT, doubles(), step);
    MPI_Reduce(out, in, doubles(), MPI_DOUBLE, MPI_SUM, 0, WORLD);
    MPI_Bcast(in, doubles(), MPI_DOUBLE, 0, WORLD);
    expect_value(IN[doubles() - 1], step * size);
    return 1;
}

/* In place, as in training a model. */
static int gradients(long step)
{
    fill(IN, doubles(), step + rank);
    MPI_Allreduce(MPI_IN_PLACE, in, doubles(), MPI_DOUBLE, MPI_MAX, WORLD);
    expect_value(IN[doubles() - 1], step + size - 1);
    return 1;
}

static void add(void *from, void *to, int *count, MPI_Datatype *of_type)
{
    (void)of_type;
    for (int i = 0; i < *count; i++)
        ((double *)to)[i] += ((double *)from)[i];
}

static void create_sum(void)
{
    MPI_Op_create(add, 1, &own_sum);
}

static void free_sum(void)
{
    MPI_Op_free(&own_sum);
}

/* A pivot's place, and a sum by the program's own operation. */
static int pivot(long step)
{
    struct {
        double value;
        int rank;
    } own = {(double)(step + rank), rank}, best;
    MPI_Allreduce(&own, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    expect(best.rank == size - 1, "the pivot's rank");

    fill(OUT, doubles(), step);
    MPI_Allreduce(out, in, doubles(), MPI_DOUBLE, own_sum, WORLD);
    expect_value(IN[0], step * size);
    return 2;
}

/* A library's call: its own communicator, a datatype and a few collectives, all freed again. */
static int library_call(long step)
{
    enum { SUMS = 20 };
    MPI_Comm own;
    MPI_Comm_dup(WORLD, &own);
    MPI_Type_vector(doubles(), 1, 4, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);

    fill(IN, 1, rank == 0 ? step : -1);
    MPI_Bcast(in, 1, type, 0, own);
    for (int i = 0; i < SUMS; i++)
        MPI_Allreduce(in, out, 1, MPI_DOUBLE, MPI_SUM, own);
    expect_value(OUT[0], step * size);

    MPI_Type_free(&type);
    MPI_Comm_free(&own);
    return 1;
}

/* Windows, on the program's own memory as in most one-sided codes. */

static void create_window(void)
{
    fill(IN, doubles(), 1);
    MPI_Win_create(in, 2 * (MPI_Aint)bytes, sizeof(double), MPI_INFO_NULL, WORLD, &window);
}

static void begin_fences(void)
{
    create_window();
    MPI_Win_fence(0, window);
}

/* The steps use the halves of the window in turn, so that a rank can read one while the other is written. */
static int put_fence(long step)
{
    MPI_Aint place = step % 2 * doubles();
    fill(OUT, doubles(), step + rank);
    MPI_Put(out, doubles(), MPI_DOUBLE, right(), place, doubles(), MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
    expect_value(IN[place + doubles() - 1], step + left());
    return 1;
}

static void end_fences(void)
{
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_free(&window);
}

static void lock_all(void)
{
    create_window();
    MPI_Win_lock_all(0, window);
}

/* Gets a tile and adds it to another, as Global Arrays does. */
static int get_accumulate(long step)
{
    (void)step;
    fill(OUT, 1, 0);
    MPI_Get(out, doubles(), MPI_DOUBLE, right(), 0, doubles(), MPI_DOUBLE, window);
    MPI_Win_flush(right(), window);
    expect_value(OUT[0], 1);
    MPI_Accumulate(out, doubles(), MPI_DOUBLE, right(), doubles(), doubles(), MPI_DOUBLE, MPI_SUM, window);
    MPI_Win_flush(right(), window);
    return 1;
}

static void unlock_all(void)
{
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

/* Each rank's columns of an array, written to a file in the page cache and read back. */

static void open_file(void)
{
    enum { WIDTH = 64 };
    int rows = doubles() / WIDTH;
    MPI_Type_create_subarray(2, (int[]){rows, WIDTH * size}, (int[]){rows, WIDTH}, (int[]){0, WIDTH * rank},
                             MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    expect(MPI_File_open(WORLD, scratch_file, mode, MPI_INFO_NULL, &file) == MPI_SUCCESS, "opening a file");
    MPI_File_set_view(file, 0, MPI_DOUBLE, type, "native", MPI_INFO_NULL);
}

static int checkpoint(long step)
{
    fill(OUT, doubles(), step + rank);
    MPI_File_write_at_all(file, 0, out, doubles(), MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_File_read_at_all(file, 0, in, doubles(), MPI_DOUBLE, MPI_STATUS_IGNORE);
    expect_value(IN[doubles() - 1], step + rank);
    return 1;
}

static void close_file(void)
{
    MPI_File_close(&file);
    MPI_Type_free(&type);
}

const case_t patterns[] = {
    {"exchange", exchange, 1, .bytes = 32 * KIB},
    {"exchange", exchange, 1, .bytes = 256 * KIB},
    {"stencil", stencil, FACES + 1, 32 * KIB, set_up_stencil, free_stencil},
    {"mesh_boundary", exchange_type, 8, 64 * KIB, set_up_mesh_boundary, free_type},
    {"particles", exchange_type, 1, 256 * KIB, set_up_particles, free_type},
    {"sparse_exchange", sparse_exchange, 1, .bytes = 256},
    {"wait_any", wait_any, MANY, .bytes = 64},
    {"transpose", transpose, 0, .bytes = 256 * KIB},
    {"redistribute", redistribute, 0, .bytes = 64 * KIB},
    {"share_vector", share_vector, 0, .bytes = 128 * KIB},
    {"scatter_gather", scatter_gather, 0, .bytes = 512 * KIB},
    {"reduce_bcast", reduce_bcast, 1, .bytes = 8},
    {"reduce_bcast", reduce_bcast, 1, .bytes = 512 * KIB},
    {"gradients", gradients, 1, .bytes = 16 * MIB},
    {"pivot", pivot, 1, 32, create_sum, free_sum},
    {"library_call", library_call, 4, .bytes = 512},
    {"put_fence", put_fence, 2, 16 * KIB, begin_fences, end_fences},
    {"get_accumulate", get_accumulate, 2, 64 * KIB, lock_all, unlock_all},
    {"checkpoint", checkpoint, 1, 4 * MIB, open_file, close_file},
    {0},
};
