#include "runtime/statistic.h"

#include "runtime/text.h"

void rt_statistic_merge(const struct rt_variable *variable, struct rt_statistic *into,
                        const struct rt_statistic *from)
{
    if (!from->count)
        return;
    rt_statistic_widen(into, from->min, from->max);
    into->count += from->count;
    into->sum += from->sum;
    if (variable->keeps_squares)
        rt_wide_add(&into->squares, from->squares);
    RT_LOOP (bucket, variable->histogram.buckets)
        rt_buckets(variable, into)[bucket] += rt_buckets(variable, from)[bucket];
}

static void wide_subtract(struct rt_wide *total, struct rt_wide amount)
{
    total->high -= amount.high + (total->low < amount.low);
    total->low -= amount.low;
}

/* The low word of the quotient. `divisor` is below 2^63. */
static uint64_t wide_quotient(struct rt_wide dividend, uint64_t divisor)
{
    uint64_t remainder = dividend.high % divisor;
    uint64_t quotient = 0;
    RT_LOOP (bit, 64) {
        remainder = remainder << 1 | (dividend.low >> (63 - bit) & 1);
        quotient = quotient << 1 | (remainder >= divisor);
        remainder -= remainder >= divisor ? divisor : 0;
    }
    return quotient;
}

/* With sum = q * n + r, the squared deviations add up to squares - q * (sum + r) - r * r / n. */
static uint64_t variance(const struct rt_statistic *statistic, uint64_t count)
{
    if (count < 2)
        return 0;
    uint64_t sum = rt_magnitude((int64_t)statistic->sum);
    uint64_t rest = sum % count;
    struct rt_wide rest_squared = rt_wide_product(rest, rest);
    rt_wide_add(&rest_squared, (struct rt_wide){.low = count - 1}); /* rounds up */

    struct rt_wide deviations = statistic->squares;
    wide_subtract(&deviations, rt_wide_product(sum / count, sum + rest));
    wide_subtract(&deviations, (struct rt_wide){.low = wide_quotient(rest_squared, count)});
    return wide_quotient(deviations, count - 1);
}

static uint64_t average(int64_t sum, uint64_t count)
{
    uint64_t quotient = rt_magnitude(sum) / count;
    return sum < 0 ? -quotient : quotient;
}

uint64_t rt_statistic_extract(struct rt_context *context, const struct rt_variable *variable,
                              const struct rt_statistic *statistic, uint64_t extractor,
                              uint64_t bucket)
{
    uint64_t count = statistic ? RT_READ(statistic->count) : 0;
    if (extractor == RT_BUCKET && bucket >= variable->histogram.buckets)
        return rt_refuse(context, RT_LITERAL("the histogram has no such bucket"));
    if (!count && extractor != RT_COUNT && extractor != RT_SUM)
        return rt_refuse(context, RT_LITERAL("empty aggregate"));
    if (!count)
        return 0;

    switch ((enum rt_extractor)extractor) {
    case RT_COUNT:
        return count;
    case RT_SUM:
        return statistic->sum;
    case RT_MIN:
        return (uint64_t)statistic->min;
    case RT_MAX:
        return (uint64_t)statistic->max;
    case RT_AVERAGE:
        return average((int64_t)statistic->sum, count);
    case RT_VARIANCE:
        return variance(statistic, count);
    case RT_BUCKET:
        return rt_buckets(variable, statistic)[bucket];
    case RT_HISTOGRAM:
        return rt_histogram_text(context, &variable->histogram, rt_buckets(variable, statistic));
    }
    return 0;
}
