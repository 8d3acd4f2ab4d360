#include "runtime/variable.h"

#include "runtime/place.h"
#include "runtime/shard.h"
#include "runtime/statistic.h"

/* Gives NULL for no entry. */
static inline uint64_t *value_of(struct rt_context *context, const struct rt_variable *variable,
                                 uint64_t entry)
{
    if (!entry)
        return NULL;
    uint64_t *value = rt_within(context, rt_value_offset(variable, entry));
    __builtin_assume(value != NULL);
    return value;
}

static inline bool cell_is_empty(struct rt_context *context, const struct rt_variable *variable,
                                 uint64_t cell)
{
    return variable->key_count && !*(uint64_t *)rt_within(context, cell);
}

/* Most cells have nothing to count, stamp or free, and need no call. */
static inline bool is_simple_cell(const struct rt_variable *variable)
{
    return variable->order == RT_UNORDERED && !variable->max_entries && variable->kind == RT_LONG;
}

static inline uint64_t fill_cell(struct rt_context *context, const struct rt_variable *variable,
                                 uint64_t cell, uint64_t key)
{
    if (!is_simple_cell(variable))
        return rt_cell_fill(context, variable, cell, key);
    uint64_t *words = rt_within(context, cell);
    words[0] = 1;
    words[1] = key;
    return cell;
}

RT_COLD uint64_t rt_find_slowly(struct rt_context *context, const struct rt_variable *variable,
                                const uint64_t *keys, uint64_t create);
RT_COLD void rt_delete_entry(struct rt_context *context, const struct rt_variable *variable,
                             const uint64_t *keys, uint64_t entry);

uint64_t rt_find_slowly(struct rt_context *context, const struct rt_variable *variable,
                        const uint64_t *keys, uint64_t create)
{
    uint32_t hash = rt_hash(variable, keys);
    uint64_t table = rt_place(context, variable, keys, hash, create);
    uint64_t entry = table ? rt_table_find(context, variable, table, keys, hash) : 0;
    return table && !entry && create ? rt_table_insert(context, variable, table, keys, hash)
                                     : entry;
}

/* Calls are given a copy of the keys, so that on the usual path those can stay in registers. */
static inline const uint64_t *copy_keys(const struct rt_variable *variable, const uint64_t *keys,
                                        uint64_t *copy)
{
    RT_EACH_KEY (key, variable)
        copy[key] = keys[key];
    return copy;
}

/* Gives the entry, which is within reach, or 0. */
static inline uint64_t find(struct rt_context *context, const struct rt_variable *variable,
                            const uint64_t *keys, bool create)
{
    uint32_t hash = variable->is_cell ? 0 : rt_hash(variable, keys);
    uint64_t place = rt_place(context, variable, keys, hash, create);
    if (RT_UNLIKELY(!place))
        return 0;
    if (variable->is_cell) {
        if (!cell_is_empty(context, variable, place))
            return place;
        return create ? fill_cell(context, variable, place, keys[0]) : 0;
    }
    uint64_t entry = rt_table_glance(context, variable, place, keys, hash);
    if (RT_LIKELY(entry != RT_UNSURE && (entry || !create)))
        return entry;
    uint64_t copy[RT_MOST_KEYS];
    return rt_find_slowly(context, variable, copy_keys(variable, keys, copy), create);
}

RT_FAST uint64_t rt_load(struct rt_context *context, const struct rt_variable *variable,
                         const uint64_t *keys)
{
    const uint64_t *value = value_of(context, variable, find(context, variable, keys, false));
    if (!value)
        return 0;
    return variable->kind == RT_STRING ? rt_fetch_string(context, *value) : *value;
}

RT_FAST void rt_store(struct rt_context *context, const struct rt_variable *variable,
                      const uint64_t *keys, uint64_t value)
{
    uint64_t entry = find(context, variable, keys, true);
    if (RT_UNLIKELY(!entry))
        return;
    if (variable->kind == RT_STRING)
        rt_keep_string(context, rt_value_offset(variable, entry), value);
    else
        *value_of(context, variable, entry) = value;
}

static inline bool adds_later(struct rt_context *context, const struct rt_variable *variable,
                              const uint64_t *keys, uint64_t amount)
{
    if (!rt_is_large_shard(context, variable))
        return false;
    uint64_t copy[RT_MOST_KEYS];
    rt_shard_add_later(context, variable, copy_keys(variable, keys, copy), amount);
    return true;
}

RT_FAST uint64_t rt_add(struct rt_context *context, const struct rt_variable *variable,
                        const uint64_t *keys, uint64_t amount)
{
    if (adds_later(context, variable, keys, amount))
        return 0;
    uint64_t *value = value_of(context, variable, find(context, variable, keys, true));
    return RT_LIKELY(value) ? *value += amount : 0;
}

RT_FAST void rt_sample(struct rt_context *context, const struct rt_variable *variable,
                       const uint64_t *keys, int64_t sample)
{
    if (adds_later(context, variable, keys, (uint64_t)sample))
        return;
    void *value = value_of(context, variable, find(context, variable, keys, true));
    if (RT_LIKELY(value))
        rt_statistic_add(variable, value, sample);
}

uint64_t rt_extract(struct rt_context *context, const struct rt_variable *variable,
                    const uint64_t *keys, uint64_t extractor, uint64_t bucket)
{
    void *value = value_of(context, variable, find(context, variable, keys, false));
    return context->fault ? 0 : rt_statistic_extract(context, variable, value, extractor, bucket);
}

RT_FAST uint64_t rt_contains(struct rt_context *context, const struct rt_variable *variable,
                             const uint64_t *keys)
{
    return find(context, variable, keys, false) != 0;
}

void rt_delete_entry(struct rt_context *context, const struct rt_variable *variable,
                     const uint64_t *keys, uint64_t entry)
{
    uint32_t hash = rt_hash(variable, keys);
    rt_table_remove(context, variable, rt_place(context, variable, keys, hash, false), entry, hash);
}

RT_FAST void rt_delete(struct rt_context *context, const struct rt_variable *variable,
                       const uint64_t *keys)
{
    uint64_t place = variable->is_cell ? rt_place(context, variable, keys, 0, false)
                                       : find(context, variable, keys, false);
    if (!place)
        return;
    if (!variable->is_cell) {
        uint64_t copy[RT_MOST_KEYS];
        rt_delete_entry(context, variable, copy_keys(variable, keys, copy), place);
    } else if (is_simple_cell(variable)) {
        *(uint64_t *)rt_within(context, place) = 0;
        *value_of(context, variable, place) = 0;
    } else {
        rt_cell_empty(context, variable, place);
    }
}
