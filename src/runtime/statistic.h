/* A statistic's parts all add up, so shards of one merge exactly. */
#pragma once

#include "runtime/variable.h"

/* Two words, since neither BPF nor a freestanding x86 has all of the 128-bit operations. */
struct rt_wide {
    uint64_t low, high;
};

/* Only as much of it is there as the script uses. The buckets are the value's last words. */
struct rt_statistic {
    uint64_t count, sum;
    int64_t min, max;
    struct rt_wide squares;
};

static inline uint32_t rt_statistic_size(bool keeps_squares, uint32_t buckets)
{
    size_t fixed =
        keeps_squares ? sizeof(struct rt_statistic) : offsetof(struct rt_statistic, squares);
    return (uint32_t)(fixed + buckets * sizeof(uint64_t));
}

static inline uint64_t *rt_buckets(const struct rt_variable *variable,
                                   const struct rt_statistic *statistic)
{
    return (uint64_t *)statistic + rt_statistic_size(variable->keeps_squares, 0) / 8;
}

static inline struct rt_wide rt_wide_product(uint64_t a, uint64_t b)
{
    uint64_t low = (a & UINT32_MAX) * (b & UINT32_MAX);
    uint64_t middle = (a >> 32) * (b & UINT32_MAX) + (low >> 32);
    uint64_t other_middle = (a & UINT32_MAX) * (b >> 32) + (middle & UINT32_MAX);
    return (struct rt_wide){a * b, (a >> 32) * (b >> 32) + (middle >> 32) + (other_middle >> 32)};
}

static inline void rt_wide_add(struct rt_wide *total, struct rt_wide amount)
{
    total->low += amount.low;
    total->high += amount.high + (total->low < amount.low);
}

static inline void rt_statistic_widen(struct rt_statistic *statistic, int64_t min, int64_t max)
{
    if (RT_UNLIKELY(min < statistic->min || !statistic->count))
        statistic->min = min;
    if (RT_UNLIKELY(max > statistic->max || !statistic->count))
        statistic->max = max;
}

static inline void rt_statistic_add(const struct rt_variable *variable,
                                    struct rt_statistic *statistic, int64_t sample)
{
    rt_statistic_widen(statistic, sample, sample);
    statistic->count++;
    statistic->sum += (uint64_t)sample;
    if (variable->keeps_squares)
        rt_wide_add(&statistic->squares,
                    rt_wide_product(rt_magnitude(sample), rt_magnitude(sample)));
    if (variable->histogram.buckets)
        rt_buckets(variable, statistic)[rt_histogram_bucket(&variable->histogram, sample)]++;
}

void rt_statistic_merge(const struct rt_variable *variable, struct rt_statistic *into,
                        const struct rt_statistic *from);
/* `statistic` is NULL for a missing entry. Fails if that needs samples and there are none. */
uint64_t rt_statistic_extract(struct rt_context *context, const struct rt_variable *variable,
                              const struct rt_statistic *statistic, uint64_t extractor,
                              uint64_t bucket);
