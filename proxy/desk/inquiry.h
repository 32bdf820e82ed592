/* One HTTP request to the desk, read with the strict grammar of http/ as it arrives. No I/O. */
#pragma once

#include "http/watch.h"

#define INQUIRY_MAX_BYTES 16384 /* as sent: the head, and the body with its framing */
#define INQUIRY_MAX_BODY 8192

enum inquiry_status {
    INQUIRY_MALFORMED, /* `why` says how */
    INQUIRY_TOO_BIG,
    INQUIRY_MORE,
    INQUIRY_WHOLE,
};

/* Zeroed to begin with. */
struct inquiry {
    struct http_watch watch;
    size_t at;
    const char *why;

    /* Once the head is read. They point into the bytes. */
    struct span method, path, query;
    bool foreign_host; /* it is for some other name */
    bool from_page;    /* a browser sent it on behalf of a web page */
    bool wants_json, expects_continue;

    size_t body_len;
    uint8_t body[INQUIRY_MAX_BODY];
};

/* `bytes` is all that has come so far, always at the same place. */
MUST_USE enum inquiry_status inquiry_read(struct inquiry *inquiry, struct span bytes);

/* False if the query has no such parameter. */
bool inquiry_parameter(const struct inquiry *inquiry, const char *name, struct span *value);
