/* Judges what happens to a job. The first failure ends it, and gives it its one message and its status. */
#include "orte/tools/mpirun/mpirun.h"

#include "opal/util/report.h"
#include "orte/mca/plm/plm.h"
#include "orte/runtime/protocol.h"

#include <errno.h>
#include <event2/thread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STATUS_TIMEOUT = 110, STATUS_SIGNAL = 128 };

static struct {
    const orte_job_t *job;
    const orte_plm_t *plm;
    struct event_base *loop;
    bool uses_mpi;
    int left_early; /* a rank that ended without starting MPI, or -1 */
    bool failed, ending, finished, interrupted;
    int status;
    char message[2 * OPAL_MESSAGE_MAX];
} run = {.left_early = -1};

static void leave_loop(void)
{
    event_base_loopbreak(run.loop);
}

static void print_verdict(void)
{
    char *line = opal_format("mpirun: %s\n", run.message);
    if (*run.message)
        orte_output_write(STDERR_FILENO, line, strlen(line));
    free(line);
}

/* Ends the ranks with `by_signal`, unless that is 0. */
static OPAL_PRINTF(3, 4) void fail_job(int status, int by_signal, const char *format, ...)
{
    if (!run.failed) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(run.message, sizeof run.message, format, arguments);
        va_end(arguments);
        run.failed = true;
        run.status = status;
        if (run.finished)
            print_verdict();
    }
    if (by_signal && !run.ending && !run.finished) {
        run.ending = true;
        run.plm->terminate(by_signal);
    }
}

static const char *describe(int rank)
{
    static char text[512];
    const orte_rank_t *placed = &run.job->ranks[rank];
    snprintf(text, sizeof text, "rank %d (%s on %s)", rank, run.job->apps[placed->app].argv.items[0],
             run.job->nodes[placed->node].name);
    return text;
}

static void check_early_leaver(void)
{
    if (run.uses_mpi && run.left_early >= 0)
        fail_job(EXIT_FAILURE, SIGTERM, "%s exited without calling MPI_Init, which other ranks called",
                 describe(run.left_early));
}

static void on_started_mpi(int rank OPAL_UNUSED)
{
    run.uses_mpi = true;
    check_early_leaver();
}

static void on_aborted(int rank, int code, const char *message)
{
    fail_job(orte_exit_status(code), SIGTERM, "%s: %s", describe(rank), message);
}

static void on_exited(int rank, int status, orte_rank_state_t state)
{
    /* A rank that fails after MPI_Finalize keeps nobody waiting, so the others may finish their work. */
    bool spare_others = state == ORTE_RANK_RELEASED;
    if (WIFSIGNALED(status)) {
        int number = WTERMSIG(status);
        fail_job(STATUS_SIGNAL + number, SIGTERM, "%s was killed by signal %d (%s)%s", describe(rank), number,
                 strsignal(number), number == SIGKILL ? "; the system does that when memory runs out" : "");
    } else if (state == ORTE_RANK_ENGAGED) {
        fail_job(OPAL_MAX(WEXITSTATUS(status), 1), SIGTERM, "%s exited with status %d without calling MPI_Finalize",
                 describe(rank), WEXITSTATUS(status));
    } else if (WEXITSTATUS(status)) {
        fail_job(WEXITSTATUS(status), spare_others ? 0 : SIGTERM, "%s exited with status %d", describe(rank),
                 WEXITSTATUS(status));
    } else if (state == ORTE_RANK_PLAIN && run.left_early < 0) {
        run.left_early = rank;
        check_early_leaver();
    }
}

static void on_vanished(int rank)
{
    fail_job(EXIT_FAILURE, SIGTERM, "the MPI program of %s crashed or exited without calling MPI_Finalize",
             describe(rank));
}

/* A reader that has seen enough, as `head` does, ends any program in silence. */
static void on_output_failed(int error)
{
    if (error == EPIPE)
        fail_job(STATUS_SIGNAL + SIGPIPE, SIGTERM, "%s", "");
    else
        fail_job(EXIT_FAILURE, SIGTERM, "cannot write the job's output: %s", strerror(error));
}

static void give_up_on_output(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    leave_loop();
}

/* Output is worth any wait, unless the user has asked for an end. */
static void limit_the_wait(void)
{
    if (run.finished && run.interrupted)
        event_base_once(run.loop, -1, EV_TIMEOUT, give_up_on_output, NULL, &(struct timeval){.tv_sec = 1});
}

static void on_finished(void)
{
    run.finished = true;
    print_verdict();
    limit_the_wait();
    orte_output_drain(leave_loop);
}

static void on_timeout(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    if (!run.finished)
        fail_job(STATUS_TIMEOUT, SIGTERM, "the job reached its time limit of %d s (--timeout)", run.job->timeout);
}

static void on_signal(evutil_socket_t number, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    if (number == SIGUSR1 || number == SIGUSR2 || number == SIGCONT) {
        run.plm->signal(number);
    } else if (number == SIGTSTP) {
        run.plm->signal(SIGSTOP);
        raise(SIGSTOP);
    } else {
        bool again = run.interrupted;
        run.interrupted = true;
        fail_job(STATUS_SIGNAL + number, number, "ended the job on signal %d (%s)", number, strsignal(number));
        if (again)
            run.plm->signal(SIGKILL);
        limit_the_wait();
    }
}

static void catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT};
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < OPAL_COUNT_OF(numbers); i++) {
        struct sigaction action;
        sigaction(numbers[i], NULL, &action);
        if (numbers[i] != SIGHUP || action.sa_handler != SIG_IGN) /* nohup */
            event_add(evsignal_new(run.loop, numbers[i], on_signal, NULL), NULL);
    }
}

int mpirun_supervise(const orte_job_t *job)
{
    static const orte_events_t events = {.started_mpi = on_started_mpi,
                                         .aborted = on_aborted,
                                         .exited = on_exited,
                                         .vanished = on_vanished,
                                         .output_failed = on_output_failed,
                                         .finished = on_finished};
    evthread_use_pthreads();
    run.job = job;
    run.plm = orte_plm_select(job);
    if (run.plm && !(run.loop = event_base_new()))
        opal_record_error("cannot create an event loop: %s; raise ulimit -n", strerror(errno));
    if (!run.loop) {
        fprintf(stderr, "mpirun: %s\n", opal_last_error());
        return EXIT_FAILURE;
    }
    catch_signals();
    if (job->timeout)
        event_base_once(run.loop, -1, EV_TIMEOUT, on_timeout, NULL, &(struct timeval){.tv_sec = job->timeout});
    if (run.plm->launch(run.loop, job, &events) != OPAL_SUCCESS)
        fail_job(EXIT_FAILURE, SIGKILL, "%s", opal_last_error());
    event_base_loop(run.loop, EVLOOP_NO_EXIT_ON_EMPTY);
    return run.status;
}
