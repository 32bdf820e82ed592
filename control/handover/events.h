/* Events of the audit log, as a message's bytes. */
#pragma once

#include "control/handover/link.h"
#include "sandbox/audit.h"

/* Adds the events after number `after`, and returns the number of the last. The head gets "after":
 * the number before the first of them. */
uint64_t events_give(struct letter *letter, struct audit *audit, uint64_t after, bool with_admin);

/* Logs them, each with the next number. */
void events_take(const struct message *message, struct audit *audit);
