/*
 * A request's head as it leaves weir: with the headers that its rules inject, or addressed to a
 * handler. It is made on the stack at the moment of sending, and wiped right after, so an exchange
 * never holds a secret.
 */
#pragma once

#include "proxy/inspect/session.h"

#define OUTBOUND_OWN_HEADERS 8
#define OUTBOUND_TEXT_MAX (HTTP_HEAD_MAX + 4 * SECRET_MAX_BYTES)

struct outbound {
    struct span target, authority;
    struct header headers[HTTP_HEADERS_MAX + ACTION_MAX_HEADERS + OUTBOUND_OWN_HEADERS];
    size_t count;
    size_t first_injected; /* all from here on are */
    struct writer text;
    uint8_t room[OUTBOUND_TEXT_MAX];
};

/* Why the request's injections cannot be made, or NULL. */
MUST_USE const char *outbound_check(const struct exchange *exchange);

/* For the exchange's origin, which is ready. If it fails, it has denied the request. */
MUST_USE bool outbound_make(struct exchange *exchange, struct outbound *out);
void outbound_wipe(struct outbound *outbound);

/* Whether the request gets this one of its ruling's injections. A handler gets no secret. */
bool outbound_injects(const struct exchange *exchange, const struct injection *injection);

/* Whether it may go only to one of its name's addresses: over plain HTTP nothing else keeps what
 * is injected from a server of the client's choice. */
bool outbound_needs_own_address(const struct exchange *exchange);

/* Whether a header or a trailer of this name is weir's to give, and never the client's. */
bool outbound_owns(const struct exchange *exchange, struct span name);
