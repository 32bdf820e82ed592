/* How a change of policy changes what its sandbox could open for itself. */
#pragma once

#include "policy/diff/diff.h"

/* [{"effect", "entry", "max", "total"}] for the entries that differ. NULL without memory. */
json_t *stack_diff_grantable(const struct stack *before, const struct stack *after);

/* stack_diff(), as if each sandbox had opened all that it may. It shows nothing unless both have
 * something grantable: a deny that goes can then open what no other comparison shows. */
MUST_USE bool stack_diff_opened(const struct stack *before, const struct stack *after,
                                struct diff *diff, struct error *err);
