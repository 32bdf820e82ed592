/*
 * The fast path, on one worker's loop. For TLS to an address that the sandbox has resolved, the
 * sandbox's own connection goes through: weir judges its first packets from a netfilter queue, and
 * then leaves it to the kernel. Whatever is not plainly such a connection goes to the proxy.
 */
#pragma once

#include "base/json.h"
#include "dns/server.h"
#include "nft/inject.h"

struct fast;

/* All of it is borrowed. */
struct fast_config {
    struct dns_server *dns; /* holds the loop, the resolver and the directory */
    uint16_t port;          /* the first queue's number */
    int queue_fd;           /* bound to the queues */
    int conntrack_fd;
    struct injector injector;
    const char *ledger; /* the path of the file that holds the open connections' names */
};

MUST_USE struct fast *fast_new(const struct fast_config *config, struct error *err);

/* Takes over the connections that an earlier daemon left open, and cuts those that are denied now
 * or whose names are lost. Once, after the sandboxes are attached and before the loop runs. */
MUST_USE bool fast_restore(struct fast *fast, struct error *err);

/* Open connections go on; the others are reset. Takes NULL too. */
void fast_free(struct fast *fast);

/* Judges the sandbox's connections by its present view, and cuts those that are denied. */
void fast_recheck(struct fast *fast, struct sandbox *sandbox);

/* For a handover, while the loop stands still. */

/* Before the rules are replaced, which drops all that is queued: sends waiting SYNs to the proxy.
 */
void fast_clear_queue(struct fast *fast);

/* The connections that are still watched; and their adoption, after fast_restore(). */
json_t *fast_give_handshakes(const struct fast *fast);
void fast_take_handshakes(struct fast *fast, const json_t *handshakes);

/* As fast_free(), but it leaves every connection and the ledger alone. */
void fast_abandon(struct fast *fast);
