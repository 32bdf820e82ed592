/*
 * The earlier daemons that still drain, as the serving one sees them. Each is told of every change
 * that bears on its sandboxes, and the change waits until it has confirmed. One that does not in
 * time is killed. Their events come the other way, into this daemon's audit log.
 */
#pragma once

#include <sys/queue.h>

#include "control/handover/link.h"
#include "engine/provisions.h"

#define ELDERS_MAX 16

struct elders {
    struct registry *registry;
    const struct secrets *secrets;
    TAILQ_HEAD(, elder) list; /* the oldest first */
    json_t *policies, *lists; /* the names in the update that is under way, as keys */
};

void elders_init(struct elders *elders, struct registry *registry, const struct secrets *secrets);

/* How a daemon is listed in a message: its process id, its link's version, and the owner number of
 * each sandbox that has flows there. Takes `sandboxes`. */
json_t *elder_to_json(pid_t pid, int64_t version, json_t *sandboxes);

/* Lists them in a message, with their links. And, for those of a message and then its sender, whose
 * link it takes: brings each up to date, and keeps it so. */
void elders_give(const struct elders *elders, struct letter *letter);
void elders_take(struct elders *elders, struct message *message, int link);

/* Before an update is in force, and after. */
MUST_USE bool elders_note(struct elders *elders, const struct update *update, struct error *err);
void elders_tell(struct elders *elders, const struct update *update);
void elders_tell_secret(struct elders *elders, const char *name);

/* Has them end, and logs their last events. */
void elders_stop(struct elders *elders);

/* Lets go of them. Unless another daemon has their links, that kills them. */
void elders_free(struct elders *elders);
