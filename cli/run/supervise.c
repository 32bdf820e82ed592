#include "cli/run/supervise.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/file.h"

#define GRACE_MS 1000
#define PATIENCE_MS 3000
#define POLL_MS 20
#define CHILDREN_BYTES (1U << 20)

static const int TAKEN[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                            SIGUSR2, SIGALRM, SIGCONT, SIGWINCH, SIGPIPE};

static void reap(struct supervisor *supervisor)
{
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
        if (pid == supervisor->command && !WIFSTOPPED(status)) {
            supervisor->status = status;
            supervisor->command = 0;
            loop_stop(supervisor->loop);
        } else if (pid == supervisor->command && WSTOPSIG(status) == SIGTSTP) {
            raise(SIGTSTP); /* the shell waits for us, not for the command */
        }
    }
}

/* A terminal signals the whole foreground group, so the command has those already; but its hang-up
 * goes to the session's leader alone. */
static bool is_for_command(const struct supervisor *supervisor, const struct signalfd_siginfo *info)
{
    if (info->ssi_code == SI_KERNEL)
        return info->ssi_signo == SIGHUP && getsid(0) == getpid();
    return (pid_t)info->ssi_pid != supervisor->command && (pid_t)info->ssi_pid != getpid();
}

static void on_signal(void *context, const struct signalfd_siginfo *info)
{
    struct supervisor *supervisor = context;

    if (info->ssi_signo == SIGCHLD)
        reap(supervisor);
    else if (supervisor->command && is_for_command(supervisor, info))
        kill(supervisor->command, (int)info->ssi_signo);
}

bool supervisor_start(struct supervisor *supervisor, struct loop *loop, struct error *err)
{
    *supervisor = (struct supervisor){.loop = loop, .signals = {on_signal, supervisor, NULL}};
    signal(SIGCHLD, SIG_DFL);
    signal(SIGTTOU, SIG_IGN); /* a shell under us takes the terminal, and we still report to it */
    return loop_watch_signals(loop, &supervisor->signals, TAKEN, ARRAY_LEN(TAKEN), err);
}

void supervisor_stop(struct supervisor *supervisor)
{
    signal_watch_end(&supervisor->signals);
}

/* A child's id is ours until we reap it, so none of these can have become another process. */
static void signal_children(int number)
{
    char path[64];
    struct error ignored;
    struct span word;
    size_t len = 0;
    uint64_t pid;

    snprintf(path, sizeof(path), "/proc/self/task/%d/children", (int)getpid());

    AUTO_FREE char *text = file_read(path, CHILDREN_BYTES, &len, &ignored);
    struct cursor in = cursor_of(span_of(text, text ? len : 0));

    while (cursor_until(&in, ' ', &word))
        if (span_to_uint(word, INT32_MAX, &pid) && pid > 0)
            kill((pid_t)pid, number);
}

static bool has_children(void)
{
    pid_t pid;

    while ((pid = waitpid(-1, NULL, WNOHANG)) > 0)
        continue;
    return pid == 0;
}

void end_descendants(void)
{
    struct timespec pause = {.tv_nsec = POLL_MS * 1000000L};
    int64_t start = clock_now();
    bool changed = true;
    sigset_t child;

    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    /* As each dies its own children become ours. */
    while (has_children() && clock_now() - start < PATIENCE_MS) {
        bool late = clock_now() - start >= GRACE_MS;

        if (changed || late)
            signal_children(late ? SIGKILL : SIGTERM);
        changed = sigtimedwait(&child, NULL, &pause) == SIGCHLD;
    }
}

int mirror_status(int status)
{
    sigset_t fatal;

    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(WTERMSIG(status), SIG_DFL);
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}
