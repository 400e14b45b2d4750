/*
 * A program that a rank starts inherits the rank's variables, and must not take its place. So a rank locks one byte of
 * a device that nobody uses. Such a lock needs no file, passes to no child, and ends with the program.
 */
#include "orte/runtime/internal.h"

#include "opal/util/text.h"
#include "orte/runtime/protocol.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static bool is_taken(const char *job, const char *rank)
{
    int fd = open("/dev/full", O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    /* Anyone can see the place, so it shows no more of the job's name than the ranks' own names do. */
    uint64_t place = opal_hash_string(job) >> 33 << 31 | (strtoul(rank, NULL, 10) & INT32_MAX);
    struct flock wanted = {.l_type = F_WRLCK, .l_start = (off_t)place, .l_len = 1}, held = wanted;
    if (fcntl(fd, F_SETLK, &wanted) == 0)
        return false;
    bool taken = fcntl(fd, F_GETLK, &held) == 0 && held.l_type != F_UNLCK && held.l_len == 1 && held.l_pid > 0 &&
                 kill(held.l_pid, 0) == 0; /* another user's lock means nothing */
    close(fd);
    return taken;
}

static void claim(void)
{
    static const char *const starts[] = {"PMIX_NAMESPACE=",    "PMIX_RANK=",       "PMIX_SERVER_",
                                         "PMIX_HOSTNAME=",     "OMPI_COMM_WORLD_", "OMPI_UNIVERSE_SIZE=",
                                         "PMI_RANK=",          "PMI_SIZE=",        ORTE_ENV_LAUNCHER "=",
                                         ORTE_ENV_CROWDED "=", ORTE_ENV_PARENT "="};
    const char *job = getenv("PMIX_NAMESPACE"), *rank = getenv("PMIX_RANK");
    if (!job || !rank || !is_taken(job, rank))
        return;
    opal_strings_t names = {0};
    for (char **entry = environ; *entry; entry++)
        for (size_t i = 0; i < OPAL_COUNT_OF(starts); i++)
            if (!strncmp(*entry, starts[i], strlen(starts[i])))
                opal_strings_take(&names, opal_format("%.*s", (int)strcspn(*entry, "="), *entry));
    for (size_t i = 0; i < names.count; i++)
        unsetenv(names.items[i]);
    opal_strings_free(&names);
}

void orte_claim_rank(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, claim);
}
