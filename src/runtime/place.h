/* Finds the table or cell in which a variable keeps a key, by its class. */
#pragma once

#include "runtime/lock.h"
#include "runtime/table.h"

/* The threads' records are the values of an array, which is keyed by thread id. */
struct rt_variable rt_records_variable(const struct rt_context *context);
/* Gives a thread's record. If it has none it gives 0, or with `create` makes one and may fail. */
RT_COLD uint64_t rt_record_of(struct rt_context *context, uint64_t tid, uint64_t create);
/* Finds the calling thread's, and remembers it. May fail. */
RT_COLD uint64_t rt_own_record(struct rt_context *context);

static inline uint64_t rt_stripe(const struct rt_variable *variable, uint64_t stripe)
{
    return variable->offset + stripe * RT_LINE;
}

/* Gives 0 on failure, and for a record that does not exist and is not to be created. */
static inline uint64_t rt_place(struct rt_context *context, const struct rt_variable *variable,
                                const uint64_t *keys, uint32_t hash, bool create)
{
    uint64_t record = 0;
    switch ((enum rt_storage)variable->storage) {
    case RT_IN_HEAP:
        return variable->offset;
    case RT_IN_BLOCK:
        __builtin_assume(context->block + variable->offset != 0);
        return context->block + variable->offset;
    case RT_IN_STRIPES:
        if (variable->takes_stripe_locks) {
            rt_lock(context, rt_stripe(variable, hash % RT_STRIPES));
            if (RT_UNLIKELY(context->fault))
                return 0;
        }
        return rt_stripe(variable, hash % RT_STRIPES);
    case RT_IN_RECORD:
        record = RT_LIKELY(context->record) ? context->record : rt_own_record(context);
        break;
    case RT_IN_ANY_RECORD:
        record = rt_record_of(context, keys[variable->thread_key % RT_MOST_KEYS], create);
        break;
    }
    return record ? record + variable->offset : 0;
}
