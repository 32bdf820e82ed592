#include "base/opener.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/span.h"

#define READING (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
#define CHILD_CHANNEL 3

enum deed {
    DEED_OPEN,
    DEED_LEASE,
    DEED_WATCH,
};

struct errand {
    enum deed deed;
    uint32_t flags;
    char path[PATH_MAX];
};

struct outcome {
    int result, number;
};

union one_fd {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

static struct {
    struct opener_config config;
    pthread_mutex_t lock;
    int channel;
    pid_t child;
} opener = {.lock = PTHREAD_MUTEX_INITIALIZER, .channel = -1};

/* `fd` goes along, unless it is -1. */
static bool put(int channel, struct iovec bytes, int fd)
{
    union one_fd control = {0};
    struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};

    if (fd >= 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(fd)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
        message.msg_control = &control;
        message.msg_controllen = sizeof(control);
    }
    return TEMP_FAILURE_RETRY(sendmsg(channel, &message, MSG_NOSIGNAL)) >= 0;
}

static bool get(int channel, struct iovec bytes, int *fd)
{
    union one_fd control = {0};
    struct msghdr message = {.msg_iov = &bytes,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(channel, &message, MSG_CMSG_CLOEXEC));

    *fd = -1;
    if (got > 0 && message.msg_controllen && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
    if (got >= 0)
        errno = EPIPE;
    return got == (ssize_t)bytes.iov_len;
}

static int perform(enum deed deed, const char *path, uint32_t flags, int inotify)
{
    if (deed == DEED_WATCH)
        return inotify_add_watch(inotify, path, flags);

    int fd = open(path, (int)flags);

    if (fd < 0 || deed != DEED_LEASE || fcntl(fd, F_SETLEASE, F_RDLCK) == 0)
        return fd;

    int number = errno;

    close(fd);
    errno = number;
    return -1;
}

/* Whoever asks may have been taken over, so nothing in the errand is trusted. */
static bool answer_one(void)
{
    AUTO_CLOSE int inotify = -1;
    struct errand errand;
    struct outcome outcome = {-1, EACCES};

    if (!get(CHILD_CHANNEL, (struct iovec){&errand, sizeof(errand)}, &inotify))
        return false;
    errand.path[sizeof(errand.path) - 1] = '\0';
    if (errand.deed != DEED_WATCH)
        errand.flags = READING | (errand.flags & (O_PATH | O_DIRECTORY));
    if (opener.config.serves(opener.config.context, errand.path)) {
        outcome.result = perform(errand.deed, errand.path, errand.flags, inotify);
        outcome.number = errno;
    }

    AUTO_CLOSE int opened = errand.deed == DEED_WATCH ? -1 : outcome.result;

    return put(CHILD_CHANNEL, (struct iovec){&outcome, sizeof(outcome)}, opened);
}

static _Noreturn void run_child(int channel)
{
    static const int ignored[] = {SIGHUP, SIGINT, SIGTERM, SIGIO, SIGPIPE};
    struct error err;

    for (size_t i = 0; i < ARRAY_LEN(ignored); i++)
        signal(ignored[i], SIG_IGN);
    prctl(PR_SET_NAME, "weir-opener");
    for (char **variable = environ; *variable; variable++) /* some are secrets */
        explicit_bzero(*variable, strlen(*variable));
    if (dup2(channel, CHILD_CHANNEL) < 0)
        _exit(1);
    closefrom(CHILD_CHANNEL + 1);
    if (!opener.config.prepare(&err)) {
        log_line("%s", err.message);
        _exit(1);
    }
    while (answer_one())
        continue;
    _exit(0);
}

bool opener_start(const struct opener_config *config, struct error *err)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return fail_errno(err, "cannot make a socket");

    AUTO_CLOSE int ours = pair[0];
    AUTO_CLOSE int theirs = pair[1];

    opener.config = *config;
    if ((opener.child = fork()) < 0)
        return fail_errno(err, "cannot start the process that opens files");
    if (opener.child == 0) {
        close_fd(&ours);
        run_child(theirs);
    }
    opener.channel = take_fd(&ours);
    return true;
}

void opener_stop(void)
{
    if (opener.channel < 0)
        return;
    close_fd(&opener.channel);
    waitpid(opener.child, NULL, 0);
}

static int ask(enum deed deed, const char *path, uint32_t flags, int inotify)
{
    if (opener.channel < 0 || !opener.config.serves(opener.config.context, path))
        return perform(deed, path, flags, inotify);

    struct errand errand = {.deed = deed, .flags = flags};
    struct outcome outcome = {-1, ENAMETOOLONG};
    int fd = -1;

    pthread_mutex_lock(&opener.lock);
    if (span_to_str(span_str(path), errand.path, sizeof(errand.path)) &&
        !(put(opener.channel, (struct iovec){&errand, sizeof(errand)}, inotify) &&
          get(opener.channel, (struct iovec){&outcome, sizeof(outcome)}, &fd)))
        outcome = (struct outcome){-1, errno};
    pthread_mutex_unlock(&opener.lock);
    /* The kernel leaves out a descriptor for which there is no room. */
    errno = outcome.result < 0 ? outcome.number : EMFILE;
    return deed == DEED_WATCH ? outcome.result : fd;
}

int opener_open(const char *path, int flags)
{
    return ask(DEED_OPEN, path, (uint32_t)flags, -1);
}

int opener_stat(const char *path, struct stat *status)
{
    AUTO_CLOSE int fd = opener_open(path, O_PATH | O_CLOEXEC);

    return fd < 0 ? -1 : fstat(fd, status);
}

int opener_watch(int inotify, const char *path, uint32_t mask)
{
    return ask(DEED_WATCH, path, mask, inotify);
}

int opener_lease(const char *path)
{
    return ask(DEED_LEASE, path, READING, -1);
}
