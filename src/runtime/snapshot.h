/* A list of an array's entries, in the heap, for foreach to sort and visit. */
#pragma once

#include "runtime/table.h"

struct rt_item {
    uint64_t rank; /* compared as unsigned */
    uint64_t entry;
};

struct rt_snapshot {
    uint64_t items; /* offset */
    uint64_t count, capacity;
};

static inline struct rt_item *rt_item(const struct rt_context *context, uint64_t items,
                                      uint64_t index)
{
    return rt_within(context, items + index * sizeof(struct rt_item));
}

/* Makes room for `capacity` items in an empty one. May fail. */
bool rt_snapshot_init(struct rt_context *context, struct rt_snapshot *snapshot, uint64_t capacity);
void rt_snapshot_free(struct rt_context *context, const struct rt_snapshot *snapshot);
/* Both sorts are stable, and may fail. */
void rt_sort_by_stamp(struct rt_context *context, struct rt_snapshot *snapshot);
void rt_sort_by_query(struct rt_context *context, struct rt_snapshot *snapshot,
                      const struct rt_variable *variable, const struct rt_query *query);
