/*
 * Addresses, prefixes and endpoints. Unused bytes are always zero and the types have no padding, so
 * they can be compared and hashed as bytes.
 */
#pragma once

#include <netinet/in.h>

#include "base/span.h"

enum ip_family {
    IP_NONE = 0,
    IP_V4 = 4,
    IP_V6 = 6,
};

enum proto {
    PROTO_TCP,
    PROTO_UDP,
    PROTO_ICMP, /* of either family */
    PROTO_OTHER,
};
#define PROTO_COUNT 4

struct ip {
    uint8_t family; /* enum ip_family */
    uint8_t bytes[16];
};

struct prefix {
    struct ip ip; /* no bit set past `len` */
    uint8_t len;
};

struct endpoint {
    struct ip ip;
    uint8_t zero;
    uint16_t port;
};

union sockaddr_any {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Room for any address, prefix or endpoint as text. Returned by value: ip_text(&ip).text. */
struct ip_text {
    char text[56];
};

static inline size_t ip_size(const struct ip *ip)
{
    return ip->family == IP_V4 ? 4 : 16;
}

static inline unsigned ip_bits(const struct ip *ip)
{
    return (unsigned)ip_size(ip) * 8;
}

static inline bool ip_equal(const struct ip *a, const struct ip *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

struct ip ip_from_bytes(enum ip_family family, const void *bytes);

/* Dotted quads and RFC 4291 text, without brackets or a zone. A failure leaves `out` as it was. */
MUST_USE bool ip_parse(struct span text, struct ip *out);
struct ip_text ip_text(const struct ip *ip);

/* The IPv6 prefixes that carry an IPv4 address right after them: mapped, NAT64 and 6to4. */
#define IP_WRAPPER_COUNT 3
extern const struct prefix IP_WRAPPERS[IP_WRAPPER_COUNT];

/* The IPv4 address that `ip` wraps, or else `ip` itself. */
struct ip ip_unwrap(const struct ip *ip);

/* The IPv6 prefix that holds the wrapped forms of an IPv4 prefix. */
struct prefix prefix_wrap(const struct prefix *wrapper, const struct prefix *v4);

/* The prefix of `len` bits that holds `ip`. */
struct prefix prefix_of(const struct ip *ip, unsigned len);
bool prefix_contains(const struct prefix *prefix, const struct ip *ip);
bool prefix_covers(const struct prefix *outer, const struct prefix *inner);

/* A prefix of full length prints as a plain address. */
struct ip_text prefix_text(const struct prefix *prefix);

/* "192.0.2.1:80" or "[2001:db8::1]:80". */
MUST_USE bool endpoint_parse(struct span text, struct endpoint *out);
struct ip_text endpoint_text(const struct endpoint *endpoint);

/* Fails on a family other than IPv4 and IPv6. */
MUST_USE bool endpoint_from_sockaddr(const struct sockaddr *address, struct endpoint *out);
socklen_t endpoint_to_sockaddr(const struct endpoint *endpoint, union sockaddr_any *out);

const char *proto_name(enum proto proto);
