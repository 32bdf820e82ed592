/* The "host:port" of a Host header or a request's target. */
#pragma once

#include "base/hostname.h"
#include "base/ip.h"

struct http_authority {
    struct ip ip; /* of family IP_NONE if the host is a name */
    struct hostname name;
    bool has_port;
    uint16_t port;
};

/* Fails on user information, and on a host that is neither a name nor a plain address. */
MUST_USE bool http_authority_parse(struct span text, struct http_authority *out);

bool http_same_host(const struct http_authority *a, const struct http_authority *b);
