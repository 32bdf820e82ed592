/*
 * The leaves that a CA has signed, by name. All have one key, so a new one costs one signature. The
 * least recently used makes room. Signing takes a worker's time, so each sandbox has a ration of
 * new leaves. For any thread.
 */
#pragma once

#include "proxy/certs/authority.h"

#define LEAVES_MAX 2048
#define LEAF_RENEWAL_SECONDS DAY_SECONDS

struct leaves;

/* The authority is borrowed. NULL without memory. */
MUST_USE struct leaves *leaves_new(const struct authority *authority);
void leaves_free(struct leaves *leaves); /* takes NULL too */

EVP_PKEY *leaves_key(const struct leaves *leaves);

struct leaf_order {
    const struct hostname *name;
    uint32_t owner; /* the sandbox that asks */
    int64_t now;    /* on clock_now() */
    time_t wall;
};

/* Gives a reference. On failure `why` is a constant phrase. */
MUST_USE X509 *leaves_get(struct leaves *leaves, const struct leaf_order *order, const char **why);
