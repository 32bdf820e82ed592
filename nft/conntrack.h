/* Entries of connection tracking. */
#pragma once

#include "base/array.h"
#include "base/ip.h"

/*
 * The destination, before NAT, of the UDP flow that reaches the socket at `local` from `peer`.
 * `fd` is a NETLINK_NETFILTER socket. Fails if no such flow is tracked. It never waits.
 */
MUST_USE bool conntrack_destination(int fd, const struct endpoint *peer,
                                    const struct endpoint *local, struct endpoint *out);

/* Deletes a TCP connection's entry. That cuts nothing by itself. */
bool conntrack_forget_tcp(int fd, const struct endpoint *from, const struct endpoint *to);

/* Sets the bits of its mark that `mask` has. */
bool conntrack_mark_tcp(int fd, const struct endpoint *from, const struct endpoint *to,
                        uint32_t mask, uint32_t bits);

struct tracked {
    struct endpoint from, to; /* before NAT */
    uint32_t mark;
    uint64_t packets[2], bytes[2]; /* out and back, with their headers */
};

typedef ARRAY(struct tracked) tracked_list;

/* If there is no such entry, errno is ENOENT. */
MUST_USE bool conntrack_find_tcp(int fd, const struct endpoint *from, const struct endpoint *to,
                                 struct tracked *out);

/* Appends the entries whose marks have all these bits. */
MUST_USE bool conntrack_list(int fd, uint32_t bits, tracked_list *out);

/* Starts a request of type IPCTNL_MSG_*; with IP_NONE, about any family. */
struct nlmsghdr *conntrack_request(char *buffer, uint16_t type, enum ip_family family);

bool conntrack_is_reachable(int fd);
