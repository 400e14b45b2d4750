/* The enquiries that need no initialization: versions, the host's name, the clock, and the sizes of the ABI's types. */
#include "ompi/info/info.h"
#include "opal/mca/base/mca.h"
#include "opal/util/seconds.h"
#include "opal/util/system.h"
#include "opal/util/text.h"

#include <stdio.h>
#include <unistd.h>

static bool built_with_cuda_support;
static int stream_buffering;

static const mca_param_t params[] = {
    MCA_BOOL("built_with_cuda_support", &built_with_cuda_support, "true", .level = 4,
             .help = "For scripts that ask whether buffers may lie on a GPU; setting it changes nothing"),
    MCA_INT("stream_buffering", &stream_buffering, "-1", .min = -1, .max = 2, .level = 3,
            .alias = "ess_base_stream_buffering",
            .help = "How MPI_Init makes C buffer its output: 0 not at all, 1 by lines, 2 fully, and -1 as it was"),
    {0},
};
MCA_FRAMEWORK(mpi, .help = "The MPI layer", .params = params);

void ompi_set_stream_buffering(void)
{
    static const int modes[] = {_IONBF, _IOLBF, _IOFBF};
    if (stream_buffering < 0)
        return;
    fflush(stdout);
    setvbuf(stdout, NULL, modes[stream_buffering], BUFSIZ);
    setvbuf(stderr, NULL, modes[stream_buffering], BUFSIZ);
}

int ompi_get_version(int *version, int *subversion)
{
    *version = MPI_VERSION;
    *subversion = MPI_SUBVERSION;
    return MPI_SUCCESS;
}

int ompi_get_library_version(char *version, int *resultlen)
{
    static const char text[] = "Opaline v" OPALINE_VERSION ", MPI 5.0";
    *resultlen = (int)opal_copy_string(version, MPI_MAX_LIBRARY_VERSION_STRING, text);
    return MPI_SUCCESS;
}

int ompi_get_processor_name(char *name, int *resultlen)
{
    char host[MPI_MAX_PROCESSOR_NAME] = "";
    gethostname(host, sizeof host - 1);
    *resultlen = (int)opal_copy_string(name, sizeof host, host);
    return MPI_SUCCESS;
}

double ompi_wtime(void)
{
    return opal_seconds(opal_now());
}

double ompi_wtick(void)
{
    struct timespec tick = {.tv_nsec = 1};
    clock_getres(CLOCK_MONOTONIC, &tick);
    return (double)tick.tv_sec + (double)tick.tv_nsec * 1e-9;
}

int ompi_abi_get_version(int *abi_major, int *abi_minor)
{
    *abi_major = MPI_ABI_VERSION;
    *abi_minor = MPI_ABI_SUBVERSION;
    return MPI_SUCCESS;
}

int ompi_abi_get_info(ompi_info_t **info)
{
    ompi_info_create(info);
    ompi_info_set(*info, "mpi_aint_size", sizeof(MPI_Aint) == 8 ? "8" : "4");
    ompi_info_set(*info, "mpi_count_size", "8");
    return ompi_info_set(*info, "mpi_offset_size", "8");
}
