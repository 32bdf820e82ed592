/* The headers of a packet that the kernel logged. No I/O. */
#pragma once

#include "base/ip.h"

struct packet {
    struct endpoint source, destination; /* ports are 0 where the protocol has none */
    enum proto proto;
    uint32_t sequence; /* TCP's */
    bool is_reset;
};

MUST_USE bool packet_parse(struct span bytes, struct packet *out);
