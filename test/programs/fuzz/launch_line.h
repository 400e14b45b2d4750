/* mpirun's parser, without the parts of mpirun that act on what it finds. */
#include "fuzz.h"

#include "orte/tools/mpirun/options.h"
#include "orte/tools/mpirun/tools.h"

FUZZ_ALLOW_LEAKS

mpirun_tools_t mpirun_tools;

int mpirun_profile_prepare(void)
{
    return OPAL_SUCCESS;
}

void mca_set(const char *name, const char *value)
{
    assert(name && value);
}

static void check_job(const orte_job_t *job)
{
    assert(job->app_count > 0 && mpirun_options.timeout >= 0);
    for (const orte_app_t *app = job->apps; app < job->apps + job->app_count; app++) {
        assert(app->argv.count > 0 && app->count >= 0);
        for (size_t i = 0; i < app->environment.count; i++)
            assert(strchr(app->environment.items[i] + 1, '='));
    }
    for (size_t i = 0; i < job->environment.count; i++)
        assert(strchr(job->environment.items[i] + 1, '='));
}

static void parse_and_check(opal_strings_t *words)
{
    orte_job_t *job = orte_job_new();
    mpirun_options = (mpirun_options_t){0};
    mpirun_appfile = NULL;
    mpirun_in_appfile = false;
    FUZZ_MAY_EXIT(if (fuzz_accepted(mpirun_parse((int)words->count, words->items, job))) check_job(job));
    orte_job_free(job);
    opal_strings_free(words);
}
