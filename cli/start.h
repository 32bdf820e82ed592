/* How `weir serve` is started, which decides whether a reload needs a new process. */
#pragma once

#include "control/config.h"

/* Notes the flags, and the present state of the program's file and the config's. */
void start_describe(struct start *start, int argc, char **argv, const char *config_path);

/* Goes on in a child. The parent exits once that serves, or with its status if it ends first. */
MUST_USE bool start_in_background(struct start *start, struct error *err);
