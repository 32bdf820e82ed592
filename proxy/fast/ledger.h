/*
 * The names of the fast path's open connections, in a file that is mapped into memory. Writing one
 * costs no system call, and what is written outlives the daemon as the connections do.
 */
#pragma once

#include <stdatomic.h>

#include "base/array.h"
#include "base/error.h"
#include "base/hostname.h"
#include "base/ip.h"

#define LEDGER_ENTRIES_MAX (1U << 20)

struct course {
    struct endpoint client, server;
};

/* Its layout is a stored format. */
struct ledger_entry {
    _Atomic uint32_t owner; /* set last; 0 while the connection is not open */
    uint32_t starts[2];     /* by direction: the sequence number of the first byte */
    struct course course;
    uint8_t has_stamps;
    struct hostname name;
    uint8_t spare[12];
};

struct ledger {
    int fd;
    struct ledger_entry *entries; /* the first is the file's head */
    uint32_t count;
    ARRAY(uint32_t) unused;
};

/* Call ledger_close() even if it fails. A file of another format counts as empty. */
MUST_USE bool ledger_open(struct ledger *ledger, const char *path, struct error *err);
void ledger_close(struct ledger *ledger);

/* Once, before the first ledger_take(): frees the entries that `keep` does not want. */
void ledger_sift(struct ledger *ledger, bool (*keep)(void *context, struct ledger_entry *entry),
                 void *context);

/* NULL if there is no room. */
MUST_USE struct ledger_entry *ledger_take(struct ledger *ledger);
void ledger_give(struct ledger *ledger, struct ledger_entry *entry);
