/* Sends segments of weir's own making into a sandbox's connection, in either end's name. */
#pragma once

#include "nft/segment.h"

/* With its headers it fits the least MTU that IPv6 allows. */
#define INJECT_PAYLOAD_MAX 1200

/* Raw sockets for IPv4 and IPv6, or -1. */
struct injector {
    int fds[2];
};

/* One of those sockets, or -1. It needs CAP_NET_RAW. */
int injector_socket(enum ip_family family);

/* Like any packet, it may be lost. */
void inject(const struct injector *injector, const struct segment *segment);
