/*
 * Follows the last packets of an open connection: a reset, or the second FIN and what comes after
 * it. Their sequence numbers tell how many bytes it carried. No I/O.
 */
#pragma once

#include "nft/segment.h"

enum direction {
    OUTWARD,
    INWARD
};

/* Zeroed to begin with. All of it is by direction, in sequence numbers. */
struct closing {
    bool begun;
    bool has_next[2], has_acked[2];
    uint32_t next[2], acked[2];
};

/* Takes a segment, and returns whether it passes. No more of the client's bytes do. */
bool closing_take(struct closing *closing, enum direction direction, const struct segment *segment);

/* Whether each end has all that the other sent. */
bool closing_is_done(const struct closing *closing);

/* Whether closing_count() can do without an estimate, for less than 4 GiB. */
bool closing_knows(const struct closing *closing);

/* The bytes carried one way, where the first had the number `start`. */
uint64_t closing_count(const struct closing *closing, enum direction direction, uint32_t start,
                       uint64_t estimate);
