/*
 * Both ends of an inspected TLS connection: leaves from weir's CA for the client, and the roots
 * that an origin is verified against. The two ends are for any thread, and touch no file. The
 * rest is for the main thread.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/error.h"
#include "base/hostname.h"

struct certs;

/* Each is borrowed, and may be NULL. */
struct certs_config {
    const char *certificate, *key; /* the operator's CA */
    const char *folder;            /* else where weir keeps its own; else that is in memory alone */
    const char *roots;             /* as for roots_load() */
};

/* It reads nothing yet. NULL without memory. */
MUST_USE struct certs *certs_new(const struct certs_config *config);
void certs_free(struct certs *certs); /* takes NULL too */

/* Each does all that the one before it does, and nothing twice: reads the roots, which is enough
 * for certs_connect(); reads the CA if there is one; makes one if there is none. */
MUST_USE bool certs_load_roots(struct certs *certs, struct error *err);
MUST_USE bool certs_load(struct certs *certs, struct error *err);
MUST_USE bool certs_provide(struct certs *certs, struct error *err);

/* The CA's certificate with those above it, and the roots. NULL until they are there. */
const char *certs_pem(const struct certs *certs);
const struct roots *certs_roots(const struct certs *certs);

/* A server's end with a leaf for `name`, and no BIO. It picks "h2" or "http/1.1" from what the
 * client offers, in that order. `owner` is the sandbox's. On failure `why` is a constant phrase. */
MUST_USE SSL *certs_accept(struct certs *certs, const struct hostname *name, uint32_t owner,
                           const char **why);

/* A client's end with no BIO. It sends `name`, and its handshake fails unless the peer's
 * certificate is trusted and for that name, which may be an address's text. */
MUST_USE SSL *certs_connect(struct certs *certs, const struct hostname *name, bool offer_h2,
                            const char **why);
