/*
 * The way in and out of a handler in a target.
 *
 * A hit stores its gate bits in its block's `busy`, then loads the gate. The tracer closes the
 * gate, then loads each `busy`. A membarrier between the tracer's two steps stands in for a fence
 * in the hit, so one of them always sees the other.
 */
#pragma once

#include "runtime/context.h"

/* What a handler may leave for rt_leave() to do. */
enum rt_needs {
    RT_NEEDS_UNLOCKING = 1 << 0,
    RT_NEEDS_PUBLISHING = 1 << 1,
    RT_NEEDS_SCRATCH = 1 << 2,
    RT_NEEDS_ALL = (1 << 3) - 1,
};

typedef void rt_body(struct rt_context *context);

/* A small handler has these inlined, and stays on the program's stack. NULL means skip the hit. */
struct rt_context *rt_enter(uint64_t gate);
void rt_leave(struct rt_context *context, uint64_t needs);
/*
 * Whatever it does not inline, it calls through this, by way of context->call, which takes no
 * registers. It must be in a hit, on the program's stack.
 */
RT_PRESERVING uint64_t rt_on_own_stack(void);

/* Any other handler is a call of this. */
RT_PRESERVING void rt_hit(rt_body *body, uint64_t gate, const uint64_t *frame);
