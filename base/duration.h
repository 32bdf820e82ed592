/* Lengths of time as people write them. */
#pragma once

#include "base/error.h"
#include "base/span.h"

/*
 * Reads "60s", "1h30m" or "1.5h", in the units ms, s, m, h and d, or a bare number of seconds.
 * The result is in milliseconds, and may be 0. The message quotes the text.
 */
MUST_USE bool duration_parse(struct span text, int64_t *ms, struct error *err);

/* What duration_parse() reads, such as "1h30m": duration_text(ms).text. Below 0 it is "0s". */
struct duration_text {
    char text[48];
};
struct duration_text duration_text(int64_t ms);
