/* File systems that keep POSIX's consistency among all who use them, and so need nothing but the plain system calls. */
#include "ompi/mca/fs/fs.h"

#include "opal/mca/base/mca.h"

/* These are values of f_type. A type that is missing here is slower than it need be, but never wrong. */

/* Local file systems have one cache. */
static const uint32_t local_types[] = {
    0x0000ef53, /* ext2, ext3 and ext4 */
    0x58465342, /* XFS */
    0x9123683e, /* Btrfs */
    0x2fc12fc1, /* ZFS */
    0xf2f52010, /* F2FS */
    0xca451a4e, /* bcachefs */
    0x3153464a, /* JFS */
    0x52654973, /* ReiserFS */
    0x00003434, /* NILFS */
    0x00004d44, /* FAT */
    0x2011bab0, /* exFAT */
    0x0000f15f, /* eCryptfs */
    0x794c7630, /* overlayfs */
    0x01021994, /* tmpfs */
    0x858458f6, /* ramfs */
    0x958458f6, /* hugetlbfs */
    0x00009fa0, /* proc */
    0x62656572, /* sysfs */
    0x73717368, /* SquashFS */
    0xe0f5e1e2, /* EROFS */
    0x00009660, /* ISO 9660 */
};

/* Parallel and cluster file systems keep their clients' caches coherent by distributed locks. */
static const uint32_t parallel_types[] = {
    0x0bd00bd0, /* Lustre */
    0x47504653, /* GPFS */
    0x00c36400, /* CephFS, by the kernel's client */
    0x01161970, /* GFS2 */
    0x7461636f, /* OCFS2 */
};

static size_t extra_type;

static const mca_param_t params[] = {
    MCA_SIZE("coherent_type", &extra_type, "0", .max = UINT32_MAX, .level = 4,
             .help = "One more type of file system whose clients' caches are coherent, as stat -f -c 0x%t prints it"),
    {0},
};

static bool is_among(uint32_t type, const uint32_t *types, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (type == types[i])
            return true;
    return false;
}

static bool open_file(ompi_fs_file_t *file, const ompi_fs_location_t *location)
{
    /* A device's data does not pass through the file system that holds its name. */
    if (!file->is_regular)
        return true;

    file->is_local = is_among(location->type, local_types, OPAL_COUNT_OF(local_types));
    return file->is_local || is_among(location->type, parallel_types, OPAL_COUNT_OF(parallel_types)) ||
           (extra_type && location->type == extra_type);
}

static const ompi_fs_ops_t ops = {.open = open_file};

MCA_COMPONENT(fs, ufs, .help = "Local file systems, and parallel ones that are known to be coherent", .priority = 50,
              .params = params, .ops = &ops);
