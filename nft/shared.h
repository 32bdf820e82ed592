/*
 * Route tables, port plans and deny lists as the kernel holds them: each distinct one once, under
 * an id, however many sandboxes use it. One that is no longer used stays for a moment, because a
 * packet may still be on its way through it, and goes with the next shared_collect().
 */
#pragma once

#include "base/map.h"
#include "nft/sets.h"
#include "policy/route.h"

struct shared;

struct shared_store {
    struct map by_content;
    struct shared *staged; /* written to the open batch */
    struct shared *unused;
    uint32_t last_id;
};

void shared_store_init(struct shared_store *store);
void shared_store_free(struct shared_store *store);

/* Each returns a reference, or NULL without memory. */
MUST_USE struct shared *shared_plan(struct shared_store *store, const struct port_plan *plan);
MUST_USE struct shared *shared_table(struct shared_store *store, const struct route_table *table,
                                     bool unwrapped);
MUST_USE struct shared *shared_list(struct shared_store *store, struct list *list);
void shared_release(struct shared_store *store, struct shared *shared);

uint32_t shared_id(const struct shared *shared);

/* Writes its elements, unless the kernel or the batch has them. */
void shared_stage(struct shared_store *store, struct shared *shared, struct element_writer *writer);

/* Says what became of the batch. */
void shared_settle(struct shared_store *store, bool committed);

/* The kernel is about to lose all of them. */
void shared_forget(struct shared_store *store);

/* Writes the deletion of those that are unused, and frees them. */
void shared_collect(struct shared_store *store, struct element_writer *writer);
