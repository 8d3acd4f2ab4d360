/* Sorting compares ranks, which lie side by side. It looks at entries only for long strings. */
#include "runtime/snapshot.h"

#include "runtime/statistic.h"

/* Where equal ranks do not settle the order. */
struct tie_break {
    uint64_t string; /* offset in an entry of the stored string; 0 if ranks are all there is */
    bool descending;
};

bool rt_snapshot_init(struct rt_context *context, struct rt_snapshot *snapshot, uint64_t capacity)
{
    capacity = rt_min(capacity, RT_LARGEST_HEAP / sizeof(struct rt_item));
    uint64_t items = capacity ? rt_allocate(context, capacity * sizeof(struct rt_item)) : 0;
    *snapshot = (struct rt_snapshot){.items = items, .capacity = items ? capacity : 0};
    return items || !capacity;
}

void rt_snapshot_free(struct rt_context *context, const struct rt_snapshot *snapshot)
{
    if (snapshot->items)
        rt_free(context, snapshot->items, snapshot->capacity * sizeof(struct rt_item));
}

static rt_string string_in(struct rt_context *context, uint64_t entry, uint64_t offset)
{
    return rt_stored_string(context, RT_READ(*rt_word(context, entry + offset)));
}

static bool goes_before(struct rt_context *context, const struct rt_item *a,
                        const struct rt_item *b, const struct tie_break *ties)
{
    if (!ties->string || a->rank != b->rank)
        return a->rank < b->rank;
    int64_t order = rt_compare(context, string_in(context, a->entry, ties->string),
                               string_in(context, b->entry, ties->string));
    return ties->descending ? order > 0 : order < 0;
}

/* Merges each pair of neighbouring runs of `width` items. */
static void merge_runs(struct rt_context *context, const struct rt_snapshot *from, uint64_t to,
                       uint64_t width, const struct tie_break *ties)
{
    uint64_t items = from->items, count = from->count;
    uint64_t left = 0, middle = 0, right = 0, end = 0;
    RT_LOOP (out, count) {
        if (out == end) {
            left = out;
            right = middle = rt_min(left + width, count);
            end = rt_min(middle + width, count);
        }
        bool from_right = left == middle;
        if (!from_right && right < end)
            from_right = goes_before(context, rt_item(context, items, right),
                                     rt_item(context, items, left), ties);
        *rt_item(context, to, out) = *rt_item(context, items, from_right ? right : left);
        right += from_right;
        left += !from_right;
    }
}

static void sort(struct rt_context *context, struct rt_snapshot *snapshot,
                 const struct tie_break *ties)
{
    struct rt_snapshot spare;
    if (snapshot->count < 2 || !rt_snapshot_init(context, &spare, snapshot->capacity))
        return;
    RT_LOOP (pass, 64 - (uint64_t)__builtin_clzll(snapshot->count - 1)) {
        merge_runs(context, snapshot, spare.items, 1ULL << pass, ties);
        uint64_t merged = spare.items;
        spare.items = snapshot->items;
        snapshot->items = merged;
    }
    rt_snapshot_free(context, &spare);
}

void rt_sort_by_stamp(struct rt_context *context, struct rt_snapshot *snapshot)
{
    RT_LOOP (index, snapshot->count) {
        struct rt_item *item = rt_item(context, snapshot->items, index);
        item->rank = *rt_word(context, item->entry);
    }
    sort(context, snapshot, &(struct tie_break){0});
}

static uint64_t rank_of_string(rt_string string)
{
    uint64_t rank = 0;
    RT_LOOP (i, sizeof rank)
        rank = rank << 8 | (i < rt_length(string) ? rt_bytes(string)[i] : 0);
    return rank;
}

void rt_sort_by_query(struct rt_context *context, struct rt_snapshot *snapshot,
                      const struct rt_variable *variable, const struct rt_query *query)
{
    bool by_key = query->sort == RT_BY_KEY;
    uint64_t offset = by_key ? rt_key_offset(0, query->sort_key) : rt_value_offset(variable, 0);
    enum rt_kind kind = variable->kind;
    if (by_key)
        kind = rt_is_string_key(variable, query->sort_key) ? RT_STRING : RT_LONG;

    RT_LOOP (index, snapshot->count) {
        struct rt_item *item = rt_item(context, snapshot->items, index);
        void *part = rt_at(context, item->entry + offset);
        uint64_t rank = kind == RT_STAT
                            ? rt_statistic_extract(context, variable, part, query->extractor, 0)
                            : RT_READ(*(uint64_t *)part);
        rank =
            kind == RT_STRING ? rank_of_string(rt_stored_string(context, rank)) : rank ^ 1ULL << 63;
        item->rank = query->descending ? ~rank : rank;
    }
    sort(context, snapshot, &(struct tie_break){kind == RT_STRING ? offset : 0, query->descending});
}
