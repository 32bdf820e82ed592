/* A TCP segment in its IP packet. No I/O. */
#pragma once

#include <netinet/tcp.h>

#include "base/cursor.h"
#include "base/ip.h"
#include "base/writer.h"

/* The most that segment_write() puts before the payload. */
#define SEGMENT_HEADERS_MAX 72

struct segment {
    struct endpoint source, destination;
    uint32_t seq, ack;
    uint16_t window;
    uint8_t flags; /* TH_* */
    uint8_t hops;  /* the hop limit; 0 is written as a usual one */
    bool has_stamps;
    uint32_t stamp, echo;
    struct span payload;

    /* Only when it was read. */
    bool plain;      /* no IP option, and no TCP option that bears on which bytes the stream has */
    uint32_t length; /* of the payload; more than `payload` holds if the copy was cut short */
};

/* `bytes` are the first of a packet that has `size`. Fails on what is not TCP right after the IP
 * header, and on a fragment. */
MUST_USE bool segment_parse(struct span bytes, size_t size, struct segment *out);

/* Writes the whole packet. The kernel fills in IPv4's id and checksum. */
void segment_write(const struct segment *segment, struct writer *out);

/* Sets the TCP checksum of a whole packet that segment_parse() has read as `segment`. */
void segment_seal(uint8_t *packet, size_t size, const struct segment *segment);

/* Consumes the two addresses of an IP header. */
MUST_USE bool packet_read_addresses(struct cursor *in, enum ip_family family,
                                    struct endpoint *source, struct endpoint *destination);

/* The Internet checksum, with `sum` added in. */
uint16_t internet_checksum(struct span bytes, uint32_t sum);
