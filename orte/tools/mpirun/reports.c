/* Hands each line of a rank's report to its tool. */
#include "orte/tools/mpirun/tools.h"

#include "opal/util/report.h"
#include "opal/util/text.h"

#include <unistd.h>

mpirun_tools_t mpirun_tools;

char *mpirun_field(char **line)
{
    return *line ? strsep(line, "\t") : "";
}

uint64_t mpirun_number(char **line)
{
    return strtoull(mpirun_field(line), NULL, 10);
}

const char *mpirun_ranks(hwloc_const_bitmap_t ranks)
{
    static char texts[4][96];
    static size_t next;
    char list[48], *text = texts[next++ % OPAL_COUNT_OF(texts)];
    int count = hwloc_bitmap_weight(ranks);
    bool cut = hwloc_bitmap_list_snprintf(list, sizeof list, ranks) >= (int)sizeof list;
    if (cut)
        *strrchr(list, ',') = '\0';
    snprintf(text, sizeof *texts, cut ? "rank%s %s,... (%d in all)" : "rank%s %s", count > 1 ? "s" : "", list, count);
    return text;
}

void mpirun_say(void (*write)(FILE *stream))
{
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    write(stream);
    fclose(stream);
    if (length)
        mpirun_output_write(STDERR_FILENO, text, length);
    free(text);
}

static void on_told(orte_message_t *message)
{
    size_t length;
    int job = orte_get_int(message), rank = orte_get_int(message);
    const char *bytes = orte_get_bytes(message, &length);
    if (job == mpirun_tools.job && mpirun_job(job))
        mpirun_tools.size = mpirun_job(job)->job->size;
    rank = job == mpirun_tools.job && rank < mpirun_tools.size ? rank : -1;
    char *text = memcpy(opal_alloc(length + 1, 1), bytes, length), *state;
    for (char *line = strtok_r(text, "\n", &state); line; line = strtok_r(NULL, "\n", &state)) {
        const char *kind = mpirun_field(&line);
        if (opal_word_index("mistake,fatal,note,place,crash", kind) >= 0)
            mpirun_finding_take(rank, kind, line);
        else if (rank >= 0 && opal_word_index("answer,wait,item", kind) >= 0)
            mpirun_hang_take(rank, kind, line);
        else if (rank >= 0 && mpirun_tools.profile_directory)
            mpirun_profile_take(rank, kind, line);
    }
    free(text);
}

void mpirun_tools_start(const orte_job_t *job)
{
    mpirun_tools.job = job->id;
    mpirun_tools.program = opal_strdup(job->apps[0].argv.items[0]);
    orte_tree_on(ORTE_RANK_TOLD, on_told);
    if (mpirun_tools.checking)
        mpirun_deadlock_watch();
}

const char *mpirun_tools_finish(void)
{
    static char verdict[64];
    int mistakes = mpirun_findings_flush();
    if (mpirun_tools.profile_directory && mpirun_profile_write() != OPAL_SUCCESS)
        return opal_last_error();
    snprintf(verdict, sizeof verdict, "--check found %d mistake%s", mistakes, mistakes == 1 ? "" : "s");
    return mistakes ? verdict : NULL;
}
