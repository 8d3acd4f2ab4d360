/*
 * The heap is shared by the tracer and all targets, and addressed by offset. Any of them may have
 * scribbled on it, so every offset goes through rt_at() and every loop over it has a bound.
 */
#pragma once

#include "runtime/context.h"
#include "runtime/guest/mailbox.h"

enum {
    RT_SLACK = 128 * 1024, /* this much may be touched from any pointer that rt_at() gives */
    RT_MOST_THREADS = 32768,
};

/* Bits of rt_root.gate. The rest of its low half are closed for a while by the tracer. */
#define RT_GATE_IDLE 1U               /* the run has not started */
#define RT_GATE_STOPPED 2U            /* or is over */
#define RT_GATE_ORPHANED (1ULL << 62) /* the kernel's FUTEX_OWNER_DIED, in the high half */

/* What is counted and reported rather than lost in silence. */
enum rt_tally {
    RT_TALLY_REENTERED, /* hits skipped: the thread was in a handler already */
    RT_TALLY_TIMED_OUT, /* hits skipped: a lock or the gate stayed closed */
    RT_TALLY_NO_ROOM,   /* hits skipped: no memory for a new thread */
    RT_TALLY_DROPPED,   /* output records */
    RT_TALLY_TRUNCATED, /* strings */
    RT_TALLY_ERRORS,
    RT_TALLY_COUNT,
};

/* At offset 0. */
struct rt_root {
    uint64_t gate;
    uint32_t doorbell;
    uint64_t tallies[RT_TALLY_COUNT];
    struct rt_mailbox mailbox;
};

static inline struct rt_root *rt_root(const struct rt_context *context)
{
    return (struct rt_root *)context->heap;
}

/* Whether hits are ignored for good, so that nothing should wait for the tracer. */
static inline bool rt_is_over(const struct rt_root *root)
{
    return RT_READ(root->gate) & (RT_GATE_STOPPED | RT_GATE_ORPHANED);
}

static inline void rt_count(struct rt_root *root, enum rt_tally tally)
{
    __atomic_fetch_add(&root->tallies[tally], 1, __ATOMIC_RELAXED);
}

/* Wakes the tracer. */
void rt_ring(struct rt_root *root);
