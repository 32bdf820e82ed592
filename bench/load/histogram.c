#include "bench/load/load.h"

void histogram_add(struct histogram *histogram, uint32_t value)
{
    unsigned shift = 0;

    while (value >> shift >= 128)
        shift++;
    histogram->counts[shift * 64 + (value >> shift)]++;
    histogram->total++;
}

uint32_t histogram_quantile(const struct histogram *histogram, double share)
{
    uint64_t seen = 0;

    for (unsigned bucket = 0; seen < histogram->total; bucket++) {
        seen += histogram->counts[bucket];
        if ((double)seen >= share * (double)histogram->total)
            return bucket < 128 ? bucket : (64 + bucket % 64) << (bucket / 64 - 1);
    }
    return 0;
}
