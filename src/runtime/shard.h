/*
 * A shard is one thread's table for an array that hits only add to.
 *
 * A hit on a large one would spend most of its time waiting for memory. Nothing needs the result,
 * so the addition is put in a short queue and the memory is fetched while the program runs on.
 */
#pragma once

#include "runtime/table.h"

enum {
    RT_LARGE_SHARD = 128 * 1024, /* slots */
};

static inline bool rt_is_large_shard(const struct rt_context *context,
                                     const struct rt_variable *variable)
{
    if (variable->storage != RT_IN_BLOCK || variable->is_cell || variable->string_keys)
        return false;
    const struct rt_table *table = rt_within(context, context->block + variable->offset);
    return RT_UNLIKELY(rt_slot_count(table->index) >= RT_LARGE_SHARD);
}

/* Adds or samples `amount`, some hits from now. May fail, for an earlier one. */
RT_COLD void rt_shard_add_later(struct rt_context *context, const struct rt_variable *variable,
                                const uint64_t *keys, uint64_t amount);
/* Moves all that was in a shard into the variable's own table. May fail. */
void rt_shard_absorb(struct rt_context *context, const struct rt_variable *variable,
                     const struct rt_table *shard);
/* For two entries, or cells. */
void rt_add_values(struct rt_context *context, const struct rt_variable *variable, uint64_t into,
                   uint64_t from);
