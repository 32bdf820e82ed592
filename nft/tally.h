/*
 * A walk through the whole of connection tracking, a little at a time. On the way it gives weir's
 * closed TCP connections one more second, in place of up to two minutes.
 */
#pragma once

#include "base/attr.h"

struct table_size {
    uint32_t entries, most;
};

/* `fd` is a NETLINK_NETFILTER socket with no walk under way. */
MUST_USE bool tally_size(int fd, struct table_size *out);
MUST_USE bool tally_begin(int fd);

enum tally_status {
    TALLY_FAILED,
    TALLY_MORE, /* call again when the socket is readable */
    TALLY_DONE,
};

/* `visit` returns whether the entry is weir's. */
struct tally_visitor {
    bool (*visit)(void *context, uint32_t mark, bool closed);
    void *context;
};

enum tally_status tally_read(int fd, const struct tally_visitor *visitor);
