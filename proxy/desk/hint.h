/* How a refusal points to the desk. */
#pragma once

#include "sandbox/sandbox.h"

/* Writes one line for the body of a 403, or nothing if the desk is off. */
void desk_write_hint(const struct sandbox *sandbox, struct writer *out);
