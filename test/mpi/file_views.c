/* Random views and buffers, through every way of access, against a naive model of the file. */
#include "random_type.h"

#include <fcntl.h>
#include <unistd.h>

enum { FILE_BYTES_MAX = 400000, BACKGROUND = 0xee, UNTOUCHED = 0x55 };

/* One rank's access. All ranks draw those of all. */
typedef struct {
    model_t view, memory;
    MPI_Offset displacement, position;
    int count;
    size_t bytes;
} access_t;

static size_t place_in_file(const access_t *access, size_t index)
{
    return (size_t)(access->displacement + model_place(&access->view, (size_t)access->position + index));
}

static unsigned char byte_at(size_t place, int round)
{
    return (unsigned char)((place * 7 + place / 251 + (size_t)round) % 199);
}

static model_t small_type(bool ascending)
{
    for (;;) {
        model_t model = random_type(random_below(3), ascending);
        if (model.size < 2000)
            return model;
        model_free(&model);
    }
}

/* Half the time the ranks interleave one type exactly. Otherwise they overlap and leave holes at random. */
static void draw(access_t *all)
{
    bool tiled = random_below(2);
    model_t piece = small_type(true);
    for (int r = 0; r < size; r++) {
        access_t *access = &all[r];
        *access = (access_t){.memory = small_type(false), .displacement = random_below(40)};
        if (tiled) {
            MPI_Aint extent = piece.ub - piece.lb;
            model_add(&access->view, &piece, 0, 1);
            access->view.ub = extent * size;
            access->displacement = extent * r;
            MPI_Type_create_resized(piece.type, 0, access->view.ub, &access->view.type);
        } else {
            access->view = small_type(true);
        }
        access->position = random_below(2) ? 0 : random_below(3 * access->view.size);
        access->count = random_below(8) ? 1 + random_below(12000 / access->memory.size) : 0;
        while (access->count && place_in_file(access, (size_t)access->count * access->memory.size) >= FILE_BYTES_MAX)
            access->count /= 2;
        access->bytes = (size_t)access->count * (size_t)access->memory.size;
        MPI_Type_commit(&access->view.type);
        MPI_Type_commit(&access->memory.type);
    }
    model_free(&piece);
}

static MPI_Info random_hints(void)
{
    static const char *const windows[] = {"4m", "4096", "1000", "333"}, *const wishes[] = {"automatic", "enable"};
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", windows[random_below(4)]);
    MPI_Info_set(info, "cb_nodes", random_below(2) ? "1" : "2");
    MPI_Info_set(info, "romio_cb_write", wishes[random_below(2)]);
    MPI_Info_set(info, "romio_cb_read", wishes[random_below(2)]);
    MPI_Info_set(info, "ind_rd_buffer_size", windows[random_below(4)]);
    return info;
}

#define ACCESS(verb, file, mine, buffer, status)                                                                       \
    do {                                                                                                               \
        MPI_Request request = MPI_REQUEST_NULL;                                                                        \
        int way = random_below(5), count = (mine)->count;                                                              \
        MPI_Datatype type = (mine)->memory.type;                                                                       \
        MPI_File_seek(file, (mine)->position, MPI_SEEK_SET);                                                           \
        if (way == 0)                                                                                                  \
            MPI_File_##verb(file, buffer, count, type, status);                                                        \
        else if (way == 1)                                                                                             \
            MPI_File_i##verb(file, buffer, count, type, &request);                                                     \
        else if (way == 2)                                                                                             \
            MPI_File_i##verb##_all(file, buffer, count, type, &request);                                               \
        else                                                                                                           \
            MPI_File_##verb##_all(file, buffer, count, type, status);                                                  \
        if (request != MPI_REQUEST_NULL)                                                                               \
            MPI_Wait(&request, status);                                                                                \
    } while (0)

static void check_moved(MPI_File file, const access_t *mine, const MPI_Status *status, size_t bytes)
{
    int count;
    MPI_Offset position;
    MPI_Get_count(status, MPI_BYTE, &count);
    MPI_File_get_position(file, &position);
    CHECK_EQUAL(count, bytes);
    CHECK_EQUAL(position, (size_t)mine->position + bytes);
}

static void check_write(MPI_File file, int fd, const access_t *all, unsigned char *buffer, int round)
{
    static unsigned char wanted[FILE_BYTES_MAX], found[FILE_BYTES_MAX];
    const access_t *mine = &all[rank];
    MPI_Status status;
    memset(wanted, BACKGROUND, sizeof wanted);
    CHECK(rank || pwrite(fd, wanted, sizeof wanted, 0) == sizeof wanted);
    for (int r = 0; r < size; r++)
        for (size_t i = 0; i < all[r].bytes; i++)
            wanted[place_in_file(&all[r], i)] = byte_at(place_in_file(&all[r], i), round);
    for (size_t i = 0; i < mine->bytes; i++)
        buffer[model_place(&mine->memory, i)] = wanted[place_in_file(mine, i)];
    MPI_Barrier(MPI_COMM_WORLD);
    ACCESS(write, file, mine, buffer, &status);
    check_moved(file, mine, &status, mine->bytes);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQUAL(pread(fd, found, sizeof found, 0), sizeof found);
    CHECK(!memcmp(found, wanted, sizeof found));
}

/* The file is cut at random, often inside what is read. */
static void check_read(MPI_File file, const access_t *all, unsigned char *buffer, int round)
{
    const access_t *mine = &all[rank];
    size_t end = (size_t)random_below(2 * (int)place_in_file(all, all->bytes) + 1) % FILE_BYTES_MAX, present = 0;
    MPI_Status status;
    MPI_Offset offset;
    MPI_File_set_size(file, (MPI_Offset)end);
    for (size_t i = 0; i < mine->bytes; i++) {
        buffer[model_place(&mine->memory, i)] = UNTOUCHED;
        present += place_in_file(mine, i) < end;
    }
    ACCESS(read, file, mine, buffer, &status);
    check_moved(file, mine, &status, present);
    for (size_t i = 0; i < mine->bytes; i++)
        CHECK_EQUAL(buffer[model_place(&mine->memory, i)],
                    i < present ? byte_at(place_in_file(mine, i), round) : UNTOUCHED);

    MPI_File_get_byte_offset(file, mine->position, &offset);
    CHECK_EQUAL(offset, place_in_file(mine, 0));
    MPI_File_seek(file, 0, MPI_SEEK_END);
    MPI_File_get_position(file, &offset);
    CHECK(mine->displacement + model_place(&mine->view, (size_t)offset) >= (MPI_Offset)end);
    CHECK(!offset || mine->displacement + model_place(&mine->view, (size_t)offset - 1) < (MPI_Offset)end);
}

TEST(random_views_match_the_model, .ranks = "1 3")
{
    MPI_File file;
    access_t *all = scratch((size_t)size, sizeof *all), *mine = &all[rank];
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, "views", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    int fd = open("views", O_RDWR);
    for (int round = 0; round < 80; round++) {
        draw(all);
        MPI_Info hints = random_hints();
        MPI_File_set_view(file, mine->displacement, MPI_BYTE, mine->view.type, "native", hints);
        MPI_Info_free(&hints);
        unsigned char *memory = malloc((size_t)(mine->count * (mine->memory.ub - mine->memory.lb)) + 1);
        check_write(file, fd, all, memory - mine->memory.lb, round);
        check_read(file, all, memory - mine->memory.lb, round);
        free(memory);
        for (int r = 0; r < size; r++) {
            model_free(&all[r].view);
            model_free(&all[r].memory);
        }
    }
    close(fd);
    MPI_File_close(&file);
}

/* Two interleaved regions a terabyte apart: the windows between them are skipped. */
TEST(far_offsets, .ranks = "3")
{
    enum { COUNT = 1000 };
    const MPI_Aint far = (MPI_Aint)1 << 40;
    int values[2 * COUNT], back[2 * COUNT], one;
    MPI_Datatype strided, view;
    MPI_File file;
    MPI_Offset end;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Type_vector(COUNT, 1, size, MPI_INT, &strided);
    MPI_Type_create_hvector(2, 1, far, strided, &view);
    MPI_Type_commit(&view);
    for (int i = 0; i < 2 * COUNT; i++)
        values[i] = i * size + rank;
    MPI_File_open(MPI_COMM_WORLD, "far", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, rank * (MPI_Offset)sizeof(int), MPI_INT, view, "native", MPI_INFO_NULL);
    MPI_File_write_at_all(file, 0, values, 2 * COUNT, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, back, 2 * COUNT, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(!memcmp(values, back, sizeof back));
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_read_at(file, far / 4 + 5, &one, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQUAL(one, COUNT * size + 5);
    MPI_File_seek(file, 0, MPI_SEEK_END);
    MPI_File_get_position(file, &end);
    CHECK_EQUAL(end, far / 4 + COUNT * size);
    MPI_File_close(&file);
    MPI_Type_free(&strided);
    MPI_Type_free(&view);
}
