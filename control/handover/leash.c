#include "control/handover/leash.h"

#include <fcntl.h>
#include <signal.h>

bool leash_put_on(struct leash *leash, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return fail_errno(err, "cannot make a pipe");
    *leash = (struct leash){ends[0], ends[1]};
    return (fcntl(leash->collar, F_SETOWN, getpid()) == 0 &&
            fcntl(leash->collar, F_SETSIG, SIGKILL) == 0 &&
            fcntl(leash->collar, F_SETFL, O_NONBLOCK | O_ASYNC) == 0) ||
           fail_errno(err, "cannot set up a pipe");
}

void leash_take_off(struct leash *leash)
{
    close_fd(&leash->collar);
    close_fd(&leash->handle);
}

void leash_pull(int handle)
{
    (void)!write(handle, "", 1);
}
