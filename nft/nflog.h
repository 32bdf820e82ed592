/* The packets that weir's rules log. */
#pragma once

#include "base/error.h"
#include "nft/packet.h"

enum logged_as {
    LOGGED_PASSED,
    LOGGED_SERVICE,
    LOGGED_REFUSED,
    LOGGED_GUARDED,
    LOGGED_STALE,
    LOGGED_CUT, /* the only kind whose packet was going to the sandbox */
    LOGGED_OVER_NEW,
    LOGGED_OVER_DNS,
    LOGGED_OVER_OPEN,
    LOGGED_OVER_UPLOAD,
    LOGGED_OVER_SHARE,
};

struct nflog {
    int fd; /* a NETLINK_NETFILTER socket, borrowed */
    void (*deliver)(void *context, enum logged_as kind, const struct packet *packet);
    void *context;
    uint32_t next; /* the sequence number expected */
    uint64_t lost; /* packets that overran the socket; the reader may reset it */
};

/* Only one socket in a network namespace can have a group, which keeps a second weir out. */
MUST_USE bool nflog_bind(int fd, uint16_t group, struct error *err);

/* Delivers some of what is waiting. Returns whether there may be more. */
bool nflog_read(struct nflog *log);
