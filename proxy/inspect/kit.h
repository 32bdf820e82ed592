/* What the operator provides for request rules. All workers share one, and none changes it. */
#pragma once

#include "base/ip.h"
#include "proxy/certs/certs.h"
#include "sandbox/secrets.h"

/* A server of the operator's, to which `forward` hands requests. */
struct handler {
    const char *name;
    const char *url; /* as the operator wrote it */

    const char *socket;    /* the path of a Unix socket; or NULL, and then: */
    struct endpoint at;    /* its address is of no family if the URL has a name */
    struct hostname host;  /* the name, or the address's text */
    const char *authority; /* for the Host header */
    bool tls;
    const char *path;   /* of the URL: "/" at least */
    int64_t timeout_ms; /* until the head of its response */
};

struct inspection_kit {
    struct certs *certs;
    struct secrets *secrets;
    const struct handler *handlers;
    size_t handler_count;
};
