/*
 * Connects to the server that a client wants.
 *
 * The client's connection was accepted at once, so the client cannot fall back to another address:
 * weir does that for it. An attempt that fails, or is slow, starts the next, and the first to
 * connect wins. The name is looked up only when the addresses at hand run out.
 */
#pragma once

#include "proxy/proxy.h"

struct dial;

/* Its pointers last for the call of `done`. */
struct dial_result {
    int fd; /* connected and non-blocking, and now the caller's; or -1 */
    struct ip address;
    bool verified; /* `address` is known to be one of the name's */
    bool broken;   /* the server has reset it already, but may have spoken first */

    /* With no descriptor: a constant phrase; or else the view that denied `address`, and why. */
    const char *error;
    const struct view *denied_by;
    struct verdict denial;
};

/* What it points to is borrowed until the dial ends. */
struct dial_plan {
    struct proxy *proxy;
    struct sandbox *sandbox;
    struct endpoint wanted;      /* what the client dialled */
    const struct hostname *name; /* or NULL */
    bool direct;                 /* `wanted` itself is tried first */
    bool verified;               /* `wanted` is known to be an address of `name` */

    /* May the connection lead to this address? It is NULL where only an upstream proxy learns it.
     * With no `judge` the server is the operator's own: no policy or upstream proxy applies. */
    struct verdict (*judge)(void *context, const struct view *view, const struct ip *address,
                            bool verified);
    /* Called once, from the loop and never from dial_start(). The dial is gone by then. */
    void (*done)(void *context, const struct dial_result *result);
    void *context;
};

/* NULL without memory. */
MUST_USE struct dial *dial_start(const struct dial_plan *plan);

/* Ends a dial that has not called `done`. Takes NULL too. */
void dial_abandon(struct dial *dial);
