#pragma once

#include "runtime/context.h"

enum {
    RT_MOST_BUCKETS = 128,
    RT_ZERO_BUCKET = 64, /* of a logarithmic histogram; negative samples mirror the others */
};

/* A linear one has a bucket below `low` and a bucket above the one that holds `high`. */
struct rt_histogram {
    int64_t low, high;
    uint64_t step;    /* 0 for a logarithmic one */
    uint64_t buckets; /* 0 for none at all */
};

static inline uint64_t rt_histogram_bucket(const struct rt_histogram *histogram, int64_t sample)
{
    if (histogram->step) {
        uint64_t steps = ((uint64_t)sample - (uint64_t)histogram->low) / histogram->step;
        return sample < histogram->low ? 0 : rt_min(steps, histogram->buckets - 2) + 1;
    }
    uint64_t bits = sample ? 64 - (uint64_t)__builtin_clzll(rt_magnitude(sample)) : 0;
    return sample < 0 ? RT_ZERO_BUCKET - bits : RT_ZERO_BUCKET + bits;
}

/* The table that SystemTap prints. May fail. */
rt_string rt_histogram_text(struct rt_context *context, const struct rt_histogram *histogram,
                            const uint64_t *counts);
