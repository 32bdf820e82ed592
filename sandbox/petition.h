/*
 * A wish on its way from a worker to the registry and back. The registry reads and judges it
 * against the view that is in force at that moment, so no change of policy can fall in between.
 *
 * What a sandbox has used of each entry's `total` is part of its view, and so is stored with the
 * grant that used it, in one transaction.
 */
#pragma once

#include "policy/grantable.h"
#include "sandbox/asks.h"

/* So that a sandbox cannot take up the room for its operator's grants. */
#define SELF_GRANTS_MAX 16
#define BUDGETS_MAX 1024

enum petition_result {
    PETITION_FAILED, /* `err` says why; ERROR_CONFLICT means that it is denied */
    PETITION_BUSY,   /* likewise; it is over a limit for now */
    PETITION_GRANTED,
    PETITION_ASKED,
};

struct petition {
    struct sandbox *sandbox;
    struct span body;
    struct loop *home;
    struct task done; /* posted to `home` */

    enum petition_result result;
    json_t *answer; /* the grant or the ask, for the worker to free */
    struct error err;
    struct task task;
};

/* For any thread. */
void petition_submit(struct petition *petition);

/* What is left of an entry's total; INT64_MAX if it has none. */
int64_t budget_left(const struct view *view, const struct grantable *entry);

/* The entry under which the sandbox could open these rules for the longest, or NULL. `*longest`
 * gets that time, which is 0 once the total is used up. */
const struct grantable *grantable_best(const struct view *view, const struct policy *rules,
                                       int64_t *longest);

/* For the registry's thread. */

/* Gives `view`, which no sandbox has yet, the higher of its own and these sums. */
MUST_USE bool budgets_merge(struct view *view, json_t *spent);

/* Takes from such a view the self-made grants that `policy` would not make now. */
void self_grants_review(struct view *view, const struct policy *policy);

/* Logs those that a change has ended so. */
void self_grants_announce(const struct change *change);

MUST_USE struct grant *grant_of_wish(const struct wish *wish, const char *id, int64_t ttl);
MUST_USE bool grant_put_in_force(struct sandbox *sandbox, struct grant *grant, json_t *spent,
                                 struct error *err);

/* Logs an admin event, and takes `change`. */
void petition_log(struct sandbox *sandbox, const char *actor, const char *action, json_t *change);
