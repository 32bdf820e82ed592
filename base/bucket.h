/* A token bucket. A zeroed one is full. Not thread-safe. */
#pragma once

#include "base/attr.h"

struct bucket {
    int64_t spent; /* in thousandths of a token */
    int64_t last;
};

struct rate {
    uint32_t per_second, burst;
};

/* Takes one token at time `now`, in milliseconds, if there is one. */
static inline bool bucket_take(struct bucket *bucket, struct rate rate, int64_t now)
{
    if (now > bucket->last) {
        bucket->spent -= (now - bucket->last) * rate.per_second;
        bucket->last = now;
    }
    if (bucket->spent < 0)
        bucket->spent = 0;
    if (bucket->spent + 1000 > (int64_t)rate.burst * 1000)
        return false;
    bucket->spent += 1000;
    return true;
}

static inline void bucket_refund(struct bucket *bucket)
{
    bucket->spent -= 1000;
}
