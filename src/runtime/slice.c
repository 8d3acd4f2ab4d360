/* Operations on all of an array, or on the entries that have some given keys. */
#include "runtime/place.h"
#include "runtime/snapshot.h"

enum {
    SEARCH_WORK = 1024,
    LOOK_AHEAD = 8, /* entries that a loop fetches before it needs them */
};

/* A running foreach, in the heap. The innermost is context->snapshot. */
struct loop {
    uint64_t outer;
    uint64_t items, capacity;
};

/* The tables or cells that a slice may lie in. */
struct places {
    uint64_t count;
    uint64_t only;    /* if there is just one */
    uint64_t records; /* the index of the records' table, if it is each of those */
};

static struct places places_of(struct rt_context *context, const struct rt_variable *variable,
                               const uint64_t *keys, uint32_t fixed_keys)
{
    if (variable->storage == RT_IN_STRIPES)
        return (struct places){.count = RT_STRIPES};
    if (variable->storage == RT_IN_ANY_RECORD && !(fixed_keys >> variable->thread_key & 1)) {
        uint64_t records = rt_index(context, &rt_root(context)->records);
        return (struct places){.count = rt_slot_count(records), .records = records};
    }
    uint64_t only = rt_place(context, variable, keys, 0, false);
    return (struct places){.count = only != 0, .only = only};
}

/* Gives 0 where there is none. */
static uint64_t place_at(struct rt_context *context, const struct rt_variable *variable,
                         const struct places *places, uint64_t number)
{
    if (places->only)
        return places->only;
    if (variable->storage == RT_IN_STRIPES)
        return rt_stripe(variable, number);
    uint64_t entry = rt_slot_entry(RT_READ(*rt_slot(context, places->records, number)));
    uint64_t place = rt_key_offset(entry, 1) + variable->offset;
    return entry && rt_reaches(context, place) ? place : 0;
}

static uint64_t entries_in(struct rt_context *context, const struct rt_variable *variable,
                           uint64_t place)
{
    if (!place)
        return 0;
    if (variable->is_cell)
        return *rt_word(context, place) != 0;
    const struct rt_table *table = rt_within(context, place);
    return rt_min(RT_READ(table->count), rt_slot_count(rt_index(context, table)));
}

/* Steps through the entries of one place: in order if they are linked. */
struct walk {
    uint64_t index; /* of a table that is not linked */
    uint64_t next;  /* entry, otherwise */
    uint64_t steps;
};

static struct walk walk_of(struct rt_context *context, const struct rt_variable *variable,
                           uint64_t place)
{
    uint64_t count = entries_in(context, variable, place);
    if (variable->is_cell || !count)
        return (struct walk){.next = place, .steps = count};
    const struct rt_table *table = rt_within(context, place);
    if (variable->order == RT_LINKED)
        return (struct walk){.next = rt_offset(table->first), .steps = count};
    uint64_t index = rt_index(context, table);
    return (struct walk){.index = index, .steps = rt_slot_count(index)};
}

/* Gives an entry, or 0 for an empty slot. */
static uint64_t walk_on(struct rt_context *context, struct walk *walk, uint64_t step)
{
    if (walk->index)
        return rt_slot_entry(RT_READ(*rt_slot(context, walk->index, step)));
    uint64_t entry = walk->next;
    walk->next = rt_offset(((union rt_entry_order *)rt_at(context, entry))->next);
    return entry;
}

static bool in_slice(struct rt_context *context, const struct rt_variable *variable, uint64_t entry,
                     const uint64_t *keys, uint32_t fixed_keys)
{
    return entry && (!fixed_keys || rt_entry_matches(context, variable, entry, keys, fixed_keys));
}

struct slice {
    const struct rt_variable *variable;
    const uint64_t *keys;
    uint32_t fixed_keys;
    struct places places;
};

/* Counts up to `most` of the slice's entries, and lists them if `items` is not 0. */
static uint64_t gather(struct rt_context *context, const struct slice *slice, uint64_t items,
                       uint64_t most)
{
    const struct rt_variable *variable = slice->variable;
    uint64_t count = 0;
    RT_LOOP (number, slice->places.count) {
        uint64_t place = place_at(context, variable, &slice->places, number);
        struct walk walk = walk_of(context, variable, place);
        RT_LOOP (step, walk.steps) {
            if (count == most)
                return count;
            uint64_t entry = walk_on(context, &walk, step);
            if (!in_slice(context, variable, entry, slice->keys, slice->fixed_keys))
                continue;
            if (items)
                rt_item(context, items, count)->entry = entry;
            count++;
        }
    }
    return count;
}

static struct slice slice_of(struct rt_context *context, const struct rt_variable *variable,
                             const uint64_t *keys, const struct rt_query *query)
{
    return (struct slice){variable, keys, query->fixed_keys,
                          places_of(context, variable, keys, query->fixed_keys)};
}

/* May fail, leaving it empty. */
static void take_snapshot(struct rt_context *context, const struct slice *slice, uint64_t most,
                          struct rt_snapshot *snapshot)
{
    uint64_t count = 0;
    RT_LOOP (number, slice->places.count)
        count += entries_in(context, slice->variable,
                            place_at(context, slice->variable, &slice->places, number));
    if (rt_snapshot_init(context, snapshot, rt_min(count, most)))
        snapshot->count = gather(context, slice, snapshot->items, snapshot->capacity);
}

uint64_t rt_contains_any(struct rt_context *context, const struct rt_variable *variable,
                         const uint64_t *keys, const struct rt_query *query)
{
    struct slice slice = slice_of(context, variable, keys, query);
    rt_note_work(context, SEARCH_WORK);
    return gather(context, &slice, 0, 1);
}

static bool is_whole_places(const struct slice *slice)
{
    return !(slice->fixed_keys & ~(slice->places.only && slice->variable->storage != RT_IN_HEAP
                                       ? 1U << slice->variable->thread_key
                                       : 0));
}

void rt_delete_all(struct rt_context *context, const struct rt_variable *variable,
                   const uint64_t *keys, const struct rt_query *query)
{
    struct slice slice = slice_of(context, variable, keys, query);
    if (is_whole_places(&slice)) {
        RT_LOOP (number, slice.places.count) {
            uint64_t place = place_at(context, variable, &slice.places, number);
            if (place && variable->is_cell)
                rt_cell_empty(context, variable, place);
            else if (place)
                rt_table_clear(context, variable, place);
        }
        return;
    }

    struct rt_snapshot doomed;
    rt_note_work(context, SEARCH_WORK);
    take_snapshot(context, &slice, UINT64_MAX, &doomed);
    RT_LOOP (index, doomed.count) {
        uint64_t its_keys[RT_MOST_KEYS] = {0};
        rt_entry_keys(context, variable, rt_item(context, doomed.items, index)->entry, its_keys);
        rt_delete(context, variable, its_keys);
    }
    rt_snapshot_free(context, &doomed);
}

/* A sort lasts: later loops see its order. New stamps are the time, far above these. */
static void keep_order(struct rt_context *context, const struct rt_variable *variable,
                       const struct rt_snapshot *snapshot)
{
    RT_LOOP (index, snapshot->count) {
        uint64_t entry = rt_item(context, snapshot->items, index)->entry;
        uint64_t *stamp = rt_word(context, entry);
        if (variable->order == RT_LINKED)
            rt_table_requeue(context, variable->offset, entry);
        else
            *stamp = (index + 1) << 1 | (*stamp & RT_PADDED);
    }
}

static void narrow(struct rt_context *context, struct rt_snapshot *snapshot,
                   const struct rt_variable *variable, const uint64_t *keys, uint32_t fixed_keys)
{
    uint64_t kept = 0;
    RT_LOOP (index, snapshot->count) {
        struct rt_item item = *rt_item(context, snapshot->items, index);
        if (in_slice(context, variable, item.entry, keys, fixed_keys))
            *rt_item(context, snapshot->items, kept++) = item;
    }
    snapshot->count = kept;
}

uint64_t rt_foreach_begin(struct rt_context *context, const struct rt_variable *variable,
                          const uint64_t *keys, const struct rt_query *query, int64_t limit)
{
    uint64_t offset = rt_allocate(context, sizeof(struct loop));
    if (!offset)
        return 0;
    uint64_t most = limit < 0 ? 0 : (uint64_t)limit;
    bool sorts = query->sort != RT_UNSORTED;
    struct slice slice = slice_of(context, variable, keys, query);
    if (sorts)
        slice.fixed_keys = 0; /* a sort orders the entries outside the slice too */

    struct rt_snapshot snapshot;
    take_snapshot(context, &slice, !sorts && variable->order == RT_LINKED ? most : UINT64_MAX,
                  &snapshot);
    if (variable->order == RT_STAMPED)
        rt_sort_by_stamp(context, &snapshot);
    if (sorts) {
        rt_sort_by_query(context, &snapshot, variable, query);
        keep_order(context, variable, &snapshot);
        narrow(context, &snapshot, variable, keys, query->fixed_keys);
    }

    *(struct loop *)rt_at(context, offset) =
        (struct loop){context->snapshot, snapshot.items, snapshot.capacity};
    context->snapshot = offset;
    context->loop_depth++;
    rt_note_work(context, snapshot.capacity);
    return rt_min(snapshot.count, most);
}

uint64_t rt_foreach_part(struct rt_context *context, const struct rt_variable *variable,
                         uint64_t index, uint64_t part)
{
    const struct loop *loop = rt_at(context, context->snapshot);
    const struct rt_item *item = rt_at(context, loop->items + index * sizeof *item);
    rt_prefetch(context, item[LOOK_AHEAD].entry);
    uint64_t word = RT_READ(*rt_word(context, rt_key_offset(item->entry, part)));
    bool is_string =
        part < variable->key_count ? rt_is_string_key(variable, part) : variable->kind == RT_STRING;
    return is_string ? rt_fetch_string(context, word) : word;
}

void rt_foreach_end(struct rt_context *context, uint64_t depth)
{
    RT_LOOP (ended, context->loop_depth - depth) {
        struct loop loop = *(struct loop *)rt_at(context, context->snapshot);
        rt_snapshot_free(context, &(struct rt_snapshot){loop.items, 0, loop.capacity});
        rt_free(context, context->snapshot, sizeof loop);
        context->snapshot = loop.outer;
    }
    context->loop_depth = depth;
}
