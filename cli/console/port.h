/*
 * Where `weir console` listens: a random port at a random address of 127.0.0.0/8. To a browser each
 * session is so a new origin, in which no earlier page has left anything; and `weir run
 * --host-port`, which leads only to 127.0.0.1 and ::1, cannot be pointed at it.
 */
#pragma once

#include "base/error.h"
#include "base/ip.h"

/* A socket that listens, or -1. */
MUST_USE int console_listen(struct endpoint *out, struct error *err);

/* The next connection, or -1. One whose source is not on loopback, as when a sandbox's service is
 * translated to this port, is closed unread. */
MUST_USE int console_accept(int listener);
