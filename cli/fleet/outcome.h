/* What a publish or a rollback did, as JSON and as text. */
#pragma once

#include "cli/fleet/fleet.h"

/* An array of {"kind", "name", "action"}, empty if both hold the same. NULL without memory. */
json_t *changes_between(const struct manifest *before, const struct manifest *after);

/* Waits for the hosts if the call asks for that, prints it all, and returns the exit status.
 * `earlier` has the hosts' reports from before the publish. */
int outcome_finish(const struct fleet_call *call, const struct manifest *manifest, json_t *changes,
                   bool published, json_t *earlier);
