/*
 * Tells whether weir's tables were changed while no daemon ran. A digest of their flags, chains and
 * rules, as the kernel lists them, is the name of an empty chain. Elements are not in it. It only
 * serves the log: a start replaces the tables whatever it finds.
 */
#pragma once

#include "base/error.h"

enum seal_state {
    SEAL_INTACT, /* or there is no telling */
    SEAL_BROKEN,
    SEAL_NO_TABLE,
};

MUST_USE bool seal_tables(int fd, struct error *err);
enum seal_state seal_check(int fd);
