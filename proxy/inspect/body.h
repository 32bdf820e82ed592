/*
 * The body and trailers of one message, between the side that receives them and the side that sends
 * them on. It has no framing. The start of a request's body is kept after it was sent, for as long
 * as the request might have to be sent again.
 */
#pragma once

#include "base/header.h"
#include "proxy/inspect/link.h"

#define BODY_KEPT_MAX 65536

/* A zeroed one is empty. */
struct body {
    struct fifo bytes;
    struct fifo trailers; /* valid lines */
    size_t kept;          /* bytes at the front that have been sent */
    uint64_t received;
    uint64_t acknowledged; /* to an HTTP/2 sender */
    unsigned trailer_count;
    enum ending end;
    bool keeps;    /* all that has been sent is still here */
    bool discards; /* nobody wants it any more */
    bool passed;   /* its end has been sent on */
    bool deferred; /* nghttp2 waits to be told of more */
};

static inline struct span body_pending(const struct body *body)
{
    return span_skip(fifo_span(&body->bytes), body->kept);
}

/* Each fails without memory, and the second past the limits of a head. */
MUST_USE bool body_put(struct body *body, struct span bytes);
MUST_USE bool body_put_trailer(struct body *body, struct span line);

/* That many of the pending bytes have been sent. */
void body_take(struct body *body, size_t count);

void body_stop_keeping(struct body *body);
void body_rewind(struct body *body);
void body_discard(struct body *body);
void body_free(struct body *body);
