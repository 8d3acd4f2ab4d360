#include "codegen/layout.h"

#include "runtime/statistic.h"
#include "runtime/table.h"

static uint32_t take(uint32_t *end, uint64_t size, uint64_t alignment)
{
    uint32_t offset = (uint32_t)rt_round_up(*end, alignment);
    *end = offset + (uint32_t)size;
    return offset;
}

static struct rt_variable describe(const struct variable *variable,
                                   const struct variable_state *state)
{
    struct rt_variable description = {
        .histogram = variable->histogram,
        .max_entries = variable->key_count ? variable->max_entries : 0,
        .value_size = sizeof(uint64_t),
        .key_count = (uint8_t)variable->key_count,
        .thread_key = (uint8_t)state->thread_key,
        .kind = variable->type == TYPE_STAT     ? RT_STAT
                : variable->type == TYPE_STRING ? RT_STRING
                                                : RT_LONG,
        .order = state->iterated ? RT_STAMPED : RT_UNORDERED,
        .is_cell = variable->key_count == (state->class == STATE_THREAD),
        .wraps = variable->wraps,
        .keeps_squares = variable->needs_variance,
        .pads_entries = state->sharded || state->class == STATE_THREAD,
    };
    if (variable->type == TYPE_STAT)
        description.value_size =
            rt_statistic_size(variable->needs_variance, (uint32_t)variable->histogram.buckets);
    for (size_t key = 0; key < variable->key_count; key++)
        description.string_keys |= (uint32_t)(variable->keys[key] == TYPE_STRING) << key;
    return description;
}

static void place(struct layout *layout, const struct variable *variable,
                  const struct variable_state *state)
{
    struct rt_variable main = describe(variable, state);
    uint64_t size =
        main.is_cell ? rt_value_offset(&main, 0) + main.value_size : sizeof(struct rt_table);
    main.offset = main.home = take(&layout->globals_end, sizeof(struct rt_table), RT_LINE);
    if (state->class == STATE_THREAD && !state->sharded) {
        main.storage = RT_IN_ANY_RECORD;
        main.offset = take(&layout->record_size, size, sizeof(uint64_t));
    } else if (state->class == STATE_KEYED) {
        main.storage = RT_IN_STRIPES;
        main.offset = take(&layout->globals_end, (uint64_t)RT_STRIPES * RT_LINE, RT_LINE);
    } else if (main.is_cell) {
        main.offset = take(&layout->globals_end, size, sizeof(uint64_t));
    } else if (!state->sharded && (state->iterated || variable->wraps)) {
        main.order = RT_LINKED;
    }

    struct rt_variable in_target = main;
    in_target.takes_stripe_locks = state->class == STATE_KEYED;
    if (main.storage == RT_IN_ANY_RECORD)
        in_target.storage = RT_IN_RECORD;
    if (state->sharded) {
        in_target.storage = RT_IN_BLOCK;
        in_target.offset = take(&layout->block_size, size, sizeof(uint64_t));
    }
    layout->variables[PLACE_TRACER][variable->index] = main;
    layout->variables[PLACE_TARGET][variable->index] = in_target;
}

struct layout layout_variables(const struct program *program, const struct state_plan *plan)
{
    struct layout layout = {.globals_end = sizeof(struct rt_root),
                            .block_size = sizeof(struct rt_block)};
    for (size_t i = 0; i < PLACE_COUNT; i++)
        layout.variables[i] =
            arena_alloc(program->arena, program->globals.count * sizeof(struct rt_variable));
    VEC_EACH (variable, &program->globals)
        place(&layout, variable, &plan->variables[variable->index]);

    /* Processors fetch lines in pairs, so threads' memory is kept a whole line apart. */
    uint64_t record_header = rt_key_offset(0, 1);
    layout.globals_end = (uint32_t)rt_round_up(layout.globals_end, RT_LINE);
    layout.block_size = (uint32_t)rt_round_up(layout.block_size, RT_LINE) + RT_LINE;
    layout.record_size =
        (uint32_t)(rt_round_up(record_header + layout.record_size, RT_LINE) - record_header);
    return layout;
}
