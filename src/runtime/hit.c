#include "runtime/hit.h"

#include "runtime/control.h"
#include "runtime/guest/guest.h"
#include "runtime/lock.h"
#include "runtime/platform.h"
#include "runtime/record.h"

enum {
    BORROWED_STACK = 64 * 1024, /* for recursion, where handlers have no stack of their own */
};

RT_COLD uint64_t rt_wait_at_gate(struct rt_context *context, uint64_t gate);
RT_COLD void rt_wait_for_room(struct rt_context *context);

static inline struct rt_context *claim_context(void)
{
    struct rt_context *context =
        *(struct rt_context *volatile __seg_gs *)offsetof(struct rt_context, ready);
    if (RT_UNLIKELY(!context) && !(context = rt_guest_adopt()))
        return NULL;
    RT_WRITE(context->ready, NULL);
    RT_BARRIER();
    return context;
}

static inline void return_context(struct rt_context *context)
{
    RT_BARRIER();
    RT_WRITE(context->ready, context);
}

/* On success the block is marked busy, and otherwise it must be unmarked. */
static inline bool try_gate(const struct rt_context *context, uint64_t gate)
{
    RT_WRITE(*context->busy, (uint32_t)gate);
    return !(RT_READ(rt_root(context)->gate) & (gate | RT_GATE_ORPHANED));
}

uint64_t rt_wait_at_gate(struct rt_context *context, uint64_t gate)
{
    struct rt_root *root = rt_root(context);
    struct rt_patience patience = {0};
    do {
        RT_WRITE(*context->busy, 0);
        uint64_t closed = RT_READ(root->gate);
        if (closed & (RT_GATE_IDLE | RT_GATE_STOPPED | RT_GATE_ORPHANED))
            return false;
        if (closed & gate &&
            !rt_wait_for_tracer(context, &patience, (uint32_t *)&root->gate, (uint32_t)closed)) {
            rt_count(root, RT_TALLY_TIMED_OUT);
            return false;
        }
    } while (!try_gate(context, gate));
    return true;
}

static inline bool pass_gate(struct rt_context *context, uint64_t gate)
{
    bool passed = RT_LIKELY(try_gate(context, gate)) || rt_wait_at_gate(context, gate);
    RT_BARRIER();
    return passed;
}

RT_FAST struct rt_context *rt_enter(uint64_t gate)
{
    struct rt_context *context = claim_context();
    if (RT_UNLIKELY(!context) || pass_gate(context, gate))
        return context;
    return_context(context);
    return NULL;
}

void rt_wait_for_room(struct rt_context *context)
{
    uint32_t *chunks_read = &rt_block(context)->output.chunks_read;
    struct rt_patience patience = {0};
    while (!context->dropping && !rt_is_over(rt_root(context))) {
        uint32_t seen = RT_READ(*chunks_read);
        if (!rt_is_congested(context))
            return;
        context->dropping =
            context->control->lossy || !rt_wait_for_tracer(context, &patience, chunks_read, seen);
    }
}

static inline void end_hit(struct rt_context *context, uint64_t needs)
{
    bool published = needs & RT_NEEDS_PUBLISHING && context->batch;
    if (RT_UNLIKELY(context->fault) || published)
        rt_conclude(context);
    else if (needs & RT_NEEDS_UNLOCKING)
        rt_unlock_all(context);
    RT_BARRIER();
    RT_WRITE(*context->busy, 0);
    if (needs & RT_NEEDS_SCRATCH)
        context->scratch_next = context->scratch_start;
    if (published)
        rt_wait_for_room(context);
}

RT_FAST void rt_leave(struct rt_context *context, uint64_t needs)
{
    end_hit(context, needs);
    return_context(context);
}

static void run_body(struct rt_context *context, rt_body *body, uint64_t gate)
{
    if (pass_gate(context, gate)) {
        body(context);
        end_hit(context, RT_NEEDS_ALL);
    }
}

void rt_hit(rt_body *body, uint64_t gate, const uint64_t *frame)
{
    struct rt_context *context = claim_context();
    if (!context)
        return;
    context->frame = frame;
    if (RT_UNLIKELY(!context->stack_top))
        context->stack_floor = (uint64_t)frame - BORROWED_STACK;
    context->call[0] = (uint64_t)context;
    context->call[1] = (uint64_t)body;
    context->call[2] = gate;
    context->call[RT_CALL_WORDS - 1] = (uint64_t)run_body;
    rt_on_own_stack();
    return_context(context);
}
