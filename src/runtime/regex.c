/* Pike's machine: all ways through the expression advance together, a byte at a time. */
#include "runtime/regex.h"

enum {
    RESTORE = 0x8000, /* on the stack, with a bound's number: its old value is beneath */
};

/* Each thread is a step's number followed by its bounds. */
struct threads {
    uint16_t *words;
    uint64_t count;
};

struct machine {
    const struct rt_regex *regex;
    rt_string text;
    uint64_t bound_count;
    uint32_t *visited; /* for each step, 1 + the position at which it was last reached */
    uint16_t *stack;
};

static void copy_bounds(const struct machine *machine, uint16_t *to, const uint16_t *from)
{
    RT_LOOP (i, machine->bound_count)
        to[i] = from[i];
}

static uint16_t *thread_at(const struct machine *machine, const struct threads *threads, uint64_t i)
{
    return threads->words + i * (1 + machine->bound_count);
}

/* Adds the steps that `start` leads to without consuming a byte, best first. */
static void follow(const struct machine *machine, struct threads *threads, uint16_t start,
                   uint16_t *bounds, uint64_t position)
{
    uint16_t *stack = machine->stack;
    uint64_t depth = 0;
    stack[depth++] = start;
    RT_LOOP (round, 2 * (uint64_t)machine->regex->step_count + 1) {
        if (!depth)
            break;
        uint16_t at = stack[--depth];
        if (at & RESTORE) {
            bounds[at - RESTORE] = stack[--depth];
            continue;
        }
        if (machine->visited[at] == position + 1)
            continue;
        machine->visited[at] = (uint32_t)position + 1;
        struct rt_regex_step step = machine->regex->steps[at];
        if (step.op == RT_REGEX_SPLIT)
            stack[depth++] = step.y;
        if (step.op == RT_REGEX_SPLIT || step.op == RT_REGEX_JUMP) {
            stack[depth++] = step.x;
        } else if (step.op == RT_REGEX_SAVE) {
            stack[depth++] = bounds[step.x];
            stack[depth++] = RESTORE + step.x;
            bounds[step.x] = (uint16_t)position;
            stack[depth++] = at + 1;
        } else if (step.op == RT_REGEX_START || step.op == RT_REGEX_END) {
            if (position == (step.op == RT_REGEX_START ? 0 : rt_length(machine->text)))
                stack[depth++] = at + 1;
        } else {
            uint16_t *thread = thread_at(machine, threads, threads->count++);
            thread[0] = at;
            copy_bounds(machine, thread + 1, bounds);
        }
    }
}

static bool accepts(const struct machine *machine, struct rt_regex_step step, uint64_t position)
{
    if (position == rt_length(machine->text))
        return false;
    uint8_t byte = rt_bytes(machine->text)[position];
    const uint8_t *set = (const uint8_t *)machine->regex + step.x;
    return step.op == RT_REGEX_BYTE ? byte == step.x : set[byte / 8] >> byte % 8 & 1;
}

static bool run(const struct machine *machine, struct threads now, struct threads next,
                uint16_t *fresh, uint16_t *best)
{
    bool matched = false;
    RT_LOOP (position, rt_length(machine->text) + 1) {
        if (!matched)
            follow(machine, &now, 0, fresh, position);
        RT_LOOP (i, now.count) {
            uint16_t *thread = thread_at(machine, &now, i);
            uint16_t *bounds = thread + 1;
            struct rt_regex_step step = machine->regex->steps[thread[0]];
            if (matched && bounds[0] > best[0])
                break;
            if (step.op == RT_REGEX_MATCH) {
                if (!machine->bound_count)
                    return true;
                matched = true;
                copy_bounds(machine, best, bounds);
            } else if (accepts(machine, step, position)) {
                follow(machine, &next, thread[0] + 1, bounds, position + 1);
            }
        }
        if (!next.count && (matched || machine->regex->steps[0].op == RT_REGEX_START))
            break;
        struct threads spent = {now.words, 0};
        now = next;
        next = spent;
    }
    return matched;
}

uint64_t rt_regex_match(struct rt_context *context, rt_string text, rt_string program)
{
    const struct rt_regex *regex = (const struct rt_regex *)rt_bytes(program);
    uint64_t steps = regex->step_count, bound_count = 2 * (uint64_t)regex->group_count;
    uint64_t list_words = steps * (1 + bound_count);
    uint64_t zeroed_words = 2 * steps + bound_count;
    uint64_t mark = context->scratch_next;
    uint64_t memory =
        rt_take_scratch(context, 2 * (zeroed_words + 2 * list_words + 2 * steps + 1) + 4);
    if (!memory)
        return false;
    uint16_t *words = (uint16_t *)rt_bytes(rt_string_at(rt_round_up(memory, 4), 0));
    RT_LOOP (i, zeroed_words)
        words[i] = 0;
    uint16_t *lists = words + zeroed_words;
    struct machine machine = {regex, text, bound_count, (uint32_t *)words, lists + 2 * list_words};
    bool matched = run(&machine, (struct threads){lists, 0},
                       (struct threads){lists + list_words, 0}, words + 2 * steps, context->groups);
    context->scratch_next = mark;
    rt_note_work(context, steps * rt_length(text));
    context->group_count = matched ? regex->group_count : 0;
    if (context->group_count)
        rt_write_note(context, RT_REGEX_NOTE, text);
    return matched;
}

void rt_regex_forget(struct rt_context *context)
{
    context->group_count = 0;
}

uint64_t rt_regex_groups(struct rt_context *context)
{
    return context->group_count;
}

rt_string rt_regex_group(struct rt_context *context, uint64_t group)
{
    const uint16_t *bounds = &context->groups[2 * (group % RT_MOST_GROUPS)];
    return rt_substring(context, rt_read_note(context, RT_REGEX_NOTE), bounds[0],
                        bounds[1] - bounds[0]);
}
