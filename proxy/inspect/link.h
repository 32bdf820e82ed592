/*
 * One connection of an inspected session, with or without TLS. Its owner reads from `in` and puts
 * in `out`; a socket that becomes ready only wakes the owner.
 *
 * A read that comes up short is taken to have emptied the socket, which saves a call for each
 * message. Only a reset right behind the data could hide that way, and link_settle() finds it.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/loop.h"
#include "proxy/inspect/fifo.h"

/* Nothing is read, and nothing more is to be put, while this much waits. */
#define LINK_WINDOW 65536

/* How a stream of bytes ended. */
enum ending {
    END_NOT_YET,
    END_WHOLE,
    END_BARE, /* by a FIN with no close_notify, which anyone on the path could have sent */
    END_BROKEN,
};

struct link {
    int fd; /* or -1 */
    SSL *ssl;
    struct event event;
    struct event *wake;
    uint64_t *received, *sent; /* counters, or NULL */

    struct fifo in, out;
    struct fifo early, sealed; /* TLS records: read before the link began, and to be sent */

    enum ending end;      /* of what the peer sends */
    enum ending shutting; /* how it is to be told that no more comes */
    bool shut;            /* it has been told */
    bool failed;          /* nothing more can be sent */
    bool handshaking;
    unsigned long tls_error; /* OpenSSL's code, if TLS failed */

    bool readable, writable, hung_up, drained, at_eof;
    uint8_t reads_left;
};

/* Takes `fd` and `ssl`, which may be NULL, even if it fails. `early` came from `fd` already. */
MUST_USE bool link_open(struct link *link, struct event *wake, int fd, SSL *ssl, struct span early);
void link_close(struct link *link, bool reset);

/* Each returns whether anything changed. link_read() also does the handshake. */
bool link_read(struct link *link);
bool link_flush(struct link *link);

/* Ends the sending half, after all that has been put. */
void link_shut(struct link *link, enum ending how);

/* For a quiet moment: gives back memory, and has the socket read once more. */
void link_settle(struct link *link);

bool link_speaks_h2(const struct link *link);

static inline size_t link_unsent(const struct link *link)
{
    return link->out.len + link->sealed.len;
}

static inline bool link_has_room(const struct link *link)
{
    return link_unsent(link) < LINK_WINDOW && !link->failed;
}
