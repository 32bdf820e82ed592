/*
 * A way to end a process that has stopped answering, which needs no privilege and no process id.
 * The process makes a pipe, and has the kernel kill it when the pipe is written to or loses its
 * last writer. It hands the writing end, the handle, to the other.
 */
#pragma once

#include "base/error.h"

struct leash {
    int collar, handle; /* or -1 */
};

#define NO_LEASH ((struct leash){-1, -1})

/* For as long as this process keeps the handle too, the other's death does not end it. */
MUST_USE bool leash_put_on(struct leash *leash, struct error *err);
void leash_take_off(struct leash *leash);

/* Does nothing if the leash has been taken off. */
void leash_pull(int handle);
