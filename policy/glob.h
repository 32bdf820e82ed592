/* Globs for paths and values, translated to PCRE2 so that one bounded engine matches everything. */
#pragma once

#include "base/error.h"
#include "base/writer.h"

/* A byte of a glob makes at most this many. */
#define GLOB_GROWTH 8

/* One star stays within a segment, and two cross slashes. */
MUST_USE bool glob_of_path(struct span glob, struct writer *out, struct error *err);

/* A star is any text. */
void glob_of_value(struct span glob, struct writer *out);

/* What matches just this text. */
void regex_quote(struct span text, struct writer *out);
