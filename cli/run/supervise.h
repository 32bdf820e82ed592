/* Stands in for the command: passes signals on to it, and ends as it does. */
#pragma once

#include "base/loop.h"

struct supervisor {
    struct loop *loop;
    pid_t command; /* set it before the loop runs */
    int status;    /* as from waitpid(), once the loop has stopped */
    struct signal_watch signals;
};

/* Stops the loop when the command ends. */
MUST_USE bool supervisor_start(struct supervisor *supervisor, struct loop *loop, struct error *err);
void supervisor_stop(struct supervisor *supervisor);

/* Ends the processes that the command left behind: politely, and after a second by force. */
void end_descendants(void);

/* The exit status for `status`. If a signal killed the command, the same one kills us. */
int mirror_status(int status);
