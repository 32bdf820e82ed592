#include "proxy/fast/closing.h"

static bool is_after(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) > 0;
}

static void advance(uint32_t *known, bool *has, uint32_t number)
{
    if (!*has || is_after(number, *known))
        *known = number;
    *has = true;
}

bool closing_take(struct closing *closing, enum direction direction, const struct segment *segment)
{
    bool fin = segment->flags & TH_FIN, reset = segment->flags & TH_RST;

    if (direction == OUTWARD && segment->length && (closing->begun || reset))
        return false;
    closing->begun |= !reset;
    /* Bytes that are sent again say nothing of where the stream ends. */
    if (fin || segment->length == 0)
        advance(&closing->next[direction], &closing->has_next[direction],
                segment->seq + segment->length + fin);
    if (segment->flags & TH_ACK)
        advance(&closing->acked[!direction], &closing->has_acked[!direction], segment->ack);
    return true;
}

static bool has_arrived(const struct closing *closing, enum direction direction)
{
    return closing->has_next[direction] && closing->has_acked[direction] &&
           !is_after(closing->next[direction], closing->acked[direction]);
}

bool closing_is_done(const struct closing *closing)
{
    return has_arrived(closing, OUTWARD) && has_arrived(closing, INWARD);
}

static bool knows(const struct closing *closing, enum direction direction)
{
    return closing->has_next[direction] || closing->has_acked[direction];
}

bool closing_knows(const struct closing *closing)
{
    return knows(closing, OUTWARD) && knows(closing, INWARD);
}

uint64_t closing_count(const struct closing *closing, enum direction direction, uint32_t start,
                       uint64_t estimate)
{
    uint32_t end = closing->next[direction];
    bool has = closing->has_next[direction];

    if (!knows(closing, direction))
        return estimate;
    if (closing->has_acked[direction])
        advance(&end, &has, closing->acked[direction]);

    uint32_t low = end - start - closing->begun; /* a FIN takes a number too */
    int64_t nearest = (int64_t)estimate + (int32_t)(low - (uint32_t)estimate);

    return nearest >= 0 ? (uint64_t)nearest : estimate;
}
