/*
 * The desk: the HTTP server at http://weir.internal/, on one worker's loop. The connection says
 * which sandbox is asking, so there is no credential. A visit is one request and its answer. The
 * worker answers what it can from the sandbox's view; a wish goes to the registry's thread as a
 * task, and the visit sleeps until that comes back.
 */
#pragma once

#include <sys/queue.h>

#include "sandbox/sandbox.h"

#define DESK_WAIT_S 25 /* for the answer to a request, unless ?wait= says otherwise */
#define DESK_WAIT_MAX_S 300

/* Zeroed to begin with. */
struct desk {
    LIST_HEAD(, visit) visits;
};

/* Takes a connection, and one of the sandbox's QUOTA_FLOWS with it. */
void desk_serve(struct desk *desk, struct loop *loop, struct sandbox *sandbox, int fd);

/* Ends the visits of one sandbox, or with NULL of all. Some are freed by a task on the loop. */
void desk_close(struct desk *desk, const struct sandbox *only);

/* Has the visits that wait for an approver answered now, as if their time were up. */
void desk_hurry(struct desk *desk);
