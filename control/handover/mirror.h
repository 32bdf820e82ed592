/*
 * Keeps a draining daemon's policies equal to the serving one's. A "change" message holds the
 * present form of whatever has changed, as the store would; the draining daemon applies it as an
 * update of its own, which cuts the flows that it denies. What that daemon cannot read, since it is
 * of a later version, is never left out: the sandbox is detached there, or the whole change fails.
 */
#pragma once

#include "control/handover/link.h"
#include "engine/provisions.h"

/* Each adds a thing's present state, or that it is gone. A sandbox with another owner is gone. */
void mirror_sandbox(struct letter *letter, const struct registry *registry, const char *id,
                    uint32_t owner);
void mirror_policy(struct letter *letter, const struct registry *registry, const char *name);
void mirror_list(struct letter *letter, const struct registry *registry, const char *name);
void mirror_secret(struct letter *letter, const struct secrets *secrets, const char *name);
void mirror_ceilings(struct letter *letter, const struct registry *registry);

/* Adds all of those but the sandboxes, and says that there are no others. */
void mirror_all(struct letter *letter, const struct registry *registry,
                const struct secrets *secrets);

/* If it fails, the flows must end. */
MUST_USE bool mirror_apply(const struct message *message, struct registry *registry,
                           struct secrets *secrets, struct error *err);
