/*
 * The netfilter queues of the fast path. All are on one socket, so packets come in the order in
 * which they were queued. Each gets its verdict at once: weir holds none in the kernel.
 */
#pragma once

#include "base/error.h"
#include "nft/ruleset.h"
#include "nft/segment.h"

enum queue_action {
    QUEUE_DROP,
    QUEUE_PASS,
    /* It passes with the bytes that weir read. The kernel's may lie in pages that the sandbox can
     * still write to, as after sendfile(). */
    QUEUE_PASS_COPY,
    QUEUE_SET_STATE, /* its connection gets `state`, and it meets the rules again */
};

/* A zeroed one drops. */
struct queue_verdict {
    enum queue_action action;
    uint32_t state; /* MARK_* */
};

typedef struct queue_verdict (*queue_fn)(void *context, enum queue_kind kind,
                                         const struct segment *segment);

struct queue;

/* Takes the queues from number `first` on, with a NETLINK_NETFILTER socket. */
MUST_USE bool queue_bind(int fd, uint16_t first, struct error *err);

/* Whether QUEUE_PASS_COPY is sure to work on this socket. Newer kernels drop the packet instead if
 * the network belongs to a user namespace. */
bool queue_takes_copies(int fd);

/* The socket is bound, and borrowed. NULL without memory. */
MUST_USE struct queue *queue_new(int fd, uint16_t first, queue_fn judge, void *context);
void queue_free(struct queue *queue); /* takes NULL too */

/* Judges a batch of packets; their verdicts are in force when it returns. Returns whether there
 * were any. */
bool queue_read(struct queue *queue);

/* For `judge`: puts the verdicts on the batch's earlier packets in force now. */
void queue_flush(struct queue *queue);
