/*
 * A script's globals, as compiled handlers use them.
 *
 * Each operation takes a constant description of the variable, so that once it is inlined only the
 * code for that variable is left. `keys` are longs or strings. Any operation may fail.
 *
 * An entry is a word for its order, its keys, its value, and then its keys' text.
 */
#pragma once

#include "runtime/heap.h"
#include "runtime/histogram.h"

enum {
    RT_MOST_KEYS = 9,
    RT_STRIPES = 64,
};

/* Where a handler finds the table, or the cell, that holds a key. */
enum rt_storage {
    RT_IN_HEAP,
    RT_IN_STRIPES,    /* one of RT_STRIPES tables, a line apart, by the key's hash */
    RT_IN_BLOCK,      /* the thread's shard */
    RT_IN_RECORD,     /* the thread's record */
    RT_IN_ANY_RECORD, /* the record of the thread that a key names: the tracer's view of those */
};

enum rt_kind {
    RT_LONG,
    RT_STRING,
    RT_STAT,
};

/* How entries remember the order in which they came. */
enum rt_order {
    RT_UNORDERED,
    RT_LINKED,  /* in a list, when there is only one table */
    RT_STAMPED, /* by the time */
};

struct rt_variable {
    struct rt_histogram histogram;
    uint32_t home;        /* an rt_table with the variable's lock and its count of entries */
    uint32_t offset;      /* in the heap, the block or the record */
    uint32_t max_entries; /* 0 for no limit */
    uint32_t value_size;
    uint32_t string_keys; /* a bit for each */
    uint8_t key_count;
    uint8_t thread_key;
    uint8_t storage; /* enum rt_storage */
    uint8_t kind;    /* enum rt_kind */
    uint8_t order;   /* enum rt_order */
    /* One entry in place of a table: a scalar, or an array whose only key is the thread. */
    bool is_cell;
    bool wraps;
    bool takes_stripe_locks;
    bool keeps_squares;
    /* Each table is one thread's, so its first entries get cache lines of their own. */
    bool pads_entries;
};

/* The second bound is for the kernel's verifier. */
#define RT_EACH_KEY(key, variable) \
    for (uint64_t key = 0; key < (variable)->key_count && key < RT_MOST_KEYS; key++)

/* Which entries an operation on a slice means, and in what order. */
struct rt_query {
    uint32_t fixed_keys; /* a bit for each key that is given */
    uint8_t sort;        /* enum rt_sort */
    uint8_t sort_key;
    uint8_t extractor; /* enum rt_extractor */
    bool descending;
};

enum rt_sort {
    RT_UNSORTED,
    RT_BY_KEY,
    RT_BY_VALUE,
};

enum rt_extractor {
    RT_COUNT,
    RT_SUM,
    RT_MIN,
    RT_MAX,
    RT_AVERAGE,
    RT_VARIANCE,
    RT_BUCKET,
    RT_HISTOGRAM,
};

/* variable.c: one entry. A missing one reads as 0 or "". */
uint64_t rt_load(struct rt_context *context, const struct rt_variable *variable,
                 const uint64_t *keys);
void rt_store(struct rt_context *context, const struct rt_variable *variable, const uint64_t *keys,
              uint64_t value);
/* Gives the new value, except in a shard. */
uint64_t rt_add(struct rt_context *context, const struct rt_variable *variable,
                const uint64_t *keys, uint64_t amount);
void rt_sample(struct rt_context *context, const struct rt_variable *variable, const uint64_t *keys,
               int64_t sample);
uint64_t rt_extract(struct rt_context *context, const struct rt_variable *variable,
                    const uint64_t *keys, uint64_t extractor, uint64_t bucket);
uint64_t rt_contains(struct rt_context *context, const struct rt_variable *variable,
                     const uint64_t *keys);
void rt_delete(struct rt_context *context, const struct rt_variable *variable,
               const uint64_t *keys);

/* slice.c: many entries. */
uint64_t rt_contains_any(struct rt_context *context, const struct rt_variable *variable,
                         const uint64_t *keys, const struct rt_query *query);
void rt_delete_all(struct rt_context *context, const struct rt_variable *variable,
                   const uint64_t *keys, const struct rt_query *query);
/* Lists the entries to visit in a new context->snapshot, and gives their number. */
uint64_t rt_foreach_begin(struct rt_context *context, const struct rt_variable *variable,
                          const uint64_t *keys, const struct rt_query *query, int64_t limit);
/* Key number `part` of the innermost snapshot's entry `index`; after the keys comes its value. */
uint64_t rt_foreach_part(struct rt_context *context, const struct rt_variable *variable,
                         uint64_t index, uint64_t part);
/* Frees snapshots until only `depth` are left. */
void rt_foreach_end(struct rt_context *context, uint64_t depth);
