/*
 * Job control. Each rank has a process group of its own, so the terminal stops one that reads from it. Only then is it
 * lent to that rank. Until then it stays with our own pipeline, and what is typed ahead is left for the shell.
 */
#include "orte/tools/mpirun/mpirun.h"

#include "orte/daemon/daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum { RETRY_MS = 200, UNREAD_MS = 500 };

static int terminal = -1;      /* the controlling one */
static _Atomic pid_t borrower; /* a group, or 0 */

void mpirun_terminal_describe(orte_job_t *job)
{
    struct winsize size = {0};
    job->to_terminal = !job->output_directory && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;
    job->terminal_rows = size.ws_row;
    job->terminal_columns = size.ws_col;
}

bool mpirun_terminal_is_ours(void)
{
    return terminal >= 0 && (borrower || tcgetpgrp(terminal) == getpgrp());
}

static void give_to(pid_t group)
{
    sigset_t ttou, before;
    sigemptyset(&ttou);
    sigaddset(&ttou, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &ttou, &before);
    tcsetpgrp(terminal, group);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void mpirun_terminal_take_back(void)
{
    if (borrower)
        give_to(getpgrp());
    borrower = 0;
}

void mpirun_terminal_continued(void)
{
    if (borrower && tcgetpgrp(terminal) != borrower) /* the shell has had it meanwhile */
        borrower = 0;
}

static void resume(void *unused OPAL_UNUSED)
{
    ORTE_TELL(ORTE_SIGNAL, ORTE_EVERY_NODE, 0, SIGCONT, false);
}

/* With no terminal, no shell may be watching, and the kernel would then drop any other signal than SIGSTOP. */
void mpirun_suspend(int number, bool with_pipeline)
{
    struct sigaction before;
    mpirun_terminal_take_back();
    ORTE_TELL(ORTE_SIGNAL, ORTE_EVERY_NODE, 0, SIGSTOP, false);
    orte_tree_fall_silent();
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &before);
    kill(with_pipeline ? 0 : getpid(), terminal < 0 ? SIGSTOP : number);
    sigaction(number, &before, NULL);
    orte_later(RETRY_MS, resume, NULL); /* a container's first process has not stopped, and gets no SIGCONT */
}

static void on_stopped(pid_t group, int number)
{
    bool wants_it = number == SIGTTIN || number == SIGTTOU;
    if (wants_it && mpirun_terminal_is_ours()) {
        borrower = group;
        give_to(group);
        kill(-group, SIGCONT);
    } else if (wants_it || (number == SIGTSTP && borrower)) {
        mpirun_suspend(number, true);
    }
}

/* Ctrl-C has reached the borrower alone. If that was its end, it is meant for the rest, and for a script around us. */
static void observe(pid_t rank, int status)
{
    if (WIFSTOPPED(status)) {
        on_stopped(rank, WSTOPSIG(status));
    } else if (rank == borrower) {
        mpirun_terminal_take_back();
        if (WIFSIGNALED(status) && WTERMSIG(status) == SIGINT)
            kill(0, SIGINT);
    }
}

static void await_typing(void);

/* The reader may be behind a wrapper that does not stop with it, as `timeout` does not. */
static void look_for_reader(void *unused OPAL_UNUSED)
{
    int number;
    bool unread = mpirun_terminal_is_ours() && poll(&(struct pollfd){.fd = terminal, .events = POLLIN}, 1, 0) > 0;
    pid_t group = unread ? orte_find_stopped(&number) : 0;
    if (group)
        on_stopped(group, number);
    if (tcgetpgrp(terminal) > 0)
        await_typing();
}

static void on_typing(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    orte_later(UNREAD_MS, look_for_reader, NULL);
}

static void await_typing(void)
{
    event_base_once(orte_tree.loop, terminal, EV_READ, on_typing, NULL, NULL);
}

static bool must_not_write(int fd)
{
    struct termios modes;
    pid_t foreground = tcgetpgrp(fd);
    return foreground > 0 && foreground != getpgrp() && !borrower && tcgetattr(fd, &modes) == 0 &&
           modes.c_lflag & TOSTOP;
}

static void stop_for_output(void *fd)
{
    if (must_not_write((int)(intptr_t)fd))
        mpirun_suspend(SIGTTOU, true);
}

void mpirun_terminal_await_turn(int fd)
{
    while (must_not_write(fd)) {
        orte_later(0, stop_for_output, (void *)(intptr_t)fd);
        poll(NULL, 0, RETRY_MS);
    }
}

void mpirun_terminal_start(void)
{
    if ((terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC)) < 0)
        return;
    orte_daemon_observe = observe;
    await_typing();
}
