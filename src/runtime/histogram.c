#include "runtime/histogram.h"

#include "runtime/writer.h"

struct table {
    const struct rt_histogram *histogram;
    const uint64_t *counts;
    uint64_t first;  /* bucket that is not empty */
    uint64_t border; /* empty rows that are shown beside the data */
    int64_t label_width, bar_width, count_width;
    uint64_t scale;
};

static bool is_outer(const struct rt_histogram *histogram, uint64_t bucket)
{
    return histogram->step && (bucket == 0 || bucket == histogram->buckets - 1);
}

static int64_t label_of(const struct rt_histogram *histogram, uint64_t bucket)
{
    if (histogram->step) {
        uint64_t steps = rt_min(rt_max(bucket, 1), histogram->buckets - 2) - 1;
        return (int64_t)((uint64_t)histogram->low + steps * histogram->step);
    }
    if (bucket == RT_ZERO_BUCKET)
        return 0;
    return (int64_t)(bucket > RT_ZERO_BUCKET ? 1ULL << (bucket - RT_ZERO_BUCKET - 1)
                                             : -(1ULL << (RT_ZERO_BUCKET - bucket - 1)));
}

static int64_t label_width(const struct rt_histogram *histogram, uint64_t bucket)
{
    return rt_decimal_width(label_of(histogram, bucket)) + is_outer(histogram, bucket);
}

/* SystemTap sizes a linear histogram's column by its low bound and by each row's upper one. */
static uint64_t room_for_label(const struct rt_histogram *histogram, uint64_t bucket)
{
    if (!histogram->step)
        return (uint64_t)label_width(histogram, bucket);
    int64_t upper = (int64_t)((uint64_t)histogram->low + bucket * histogram->step);
    return rt_max((uint64_t)rt_decimal_width(histogram->low),
                  (uint64_t)rt_decimal_width(upper) + is_outer(histogram, bucket));
}

/* The rows outside a linear range, and the negative ones, border no data but their own. */
static bool is_shown(const struct table *table, uint64_t bucket)
{
    const struct rt_histogram *histogram = table->histogram;
    const uint64_t *counts = table->counts;
    if (is_outer(histogram, bucket))
        return counts[bucket];
    if (!histogram->step && bucket < RT_ZERO_BUCKET && table->first >= RT_ZERO_BUCKET)
        return false;
    RT_LOOP (i, 2 * table->border + 1)
        if (bucket + i - table->border < histogram->buckets && counts[bucket + i - table->border])
            return true;
    return false;
}

static void write_row(struct rt_writer *writer, const struct table *table, uint64_t bucket,
                      uint64_t count)
{
    rt_write_repeated(writer, ' ', table->label_width - label_width(table->histogram, bucket));
    if (is_outer(table->histogram, bucket))
        rt_write_byte(writer, bucket ? '>' : '<');
    rt_write_decimal(writer, label_of(table->histogram, bucket), 0);
    rt_write_string(writer, RT_LITERAL(" |"));
    int64_t bar = (int64_t)rt_min(count / table->scale, (uint64_t)table->bar_width);
    rt_write_repeated(writer, '@', bar);
    rt_write_repeated(writer, ' ', table->bar_width - bar + 1);
    rt_write_decimal(writer, (int64_t)count, table->count_width);
}

rt_string rt_histogram_text(struct rt_context *context, const struct rt_histogram *histogram,
                            const uint64_t *counts)
{
    uint64_t first = histogram->buckets, largest = 1;
    RT_LOOP (bucket, histogram->buckets) {
        first = counts[bucket] ? rt_min(first, bucket) : first;
        largest = rt_max(largest, counts[bucket]);
    }
    uint64_t width = rt_control(context)->histogram_width;
    struct table table = {
        .histogram = histogram,
        .counts = counts,
        .first = first,
        .border = rt_control(context)->histogram_border,
        .label_width = sizeof "value" - 1,
        .bar_width = (int64_t)width,
        .count_width = rt_decimal_width((int64_t)largest),
        .scale = (largest - 1) / width + 1,
    };
    RT_LOOP (bucket, histogram->buckets)
        if (is_shown(&table, bucket))
            table.label_width =
                (int64_t)rt_max((uint64_t)table.label_width, room_for_label(histogram, bucket));

    struct rt_writer writer = rt_writer_open(context);
    rt_write_repeated(&writer, ' ', table.label_width - (int64_t)(sizeof "value" - 1));
    rt_write_string(&writer, RT_LITERAL("value |"));
    rt_write_repeated(&writer, '-', table.bar_width);
    rt_write_string(&writer, RT_LITERAL(" count\n"));
    uint64_t expected = 0;
    RT_LOOP (bucket, histogram->buckets) {
        if (!is_shown(&table, bucket))
            continue;
        if (expected && bucket != expected) {
            rt_write_repeated(&writer, ' ', table.label_width);
            rt_write_string(&writer, RT_LITERAL(" ~\n"));
        }
        expected = bucket + 1;
        uint64_t count = counts[bucket];
        write_row(&writer, &table, bucket, count);
        rt_write_byte(&writer, '\n');
    }
    rt_write_byte(&writer, '\n');
    return rt_writer_close(context, &writer);
}
