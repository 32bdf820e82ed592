/*
 * Both ends of an inspected TLS connection: leaves from weir's CA for the client, and the roots
 * that an origin is verified against. For any thread.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/hostname.h"

struct certs;

/* A server's end with a leaf for `name`, and no BIO. It picks "h2" or "http/1.1" from what the
 * client offers, in that order. On failure `why` is a constant phrase. */
MUST_USE SSL *certs_accept(struct certs *certs, const struct hostname *name, const char **why);

/* A client's end with no BIO. It sends `name`, and its handshake fails unless the peer's
 * certificate is trusted and for that name, which may be an address's text. */
MUST_USE SSL *certs_connect(struct certs *certs, const struct hostname *name, bool offer_h2,
                            const char **why);
