/* Locks are kept until the handler ends. A wait that is too long skips the rest of the hit. */
#pragma once

#include "runtime/heap.h"

/* Set on a lock whose holder has been given up on, so that later hits do not wait as well. */
#define RT_LOCK_STUCK 0x80000000U

RT_COLD uint64_t rt_wait_for_lock(struct rt_context *context, uint64_t offset);

/* For a lock that the caller itself gives back, soon. */
static inline bool rt_acquire(struct rt_context *context, uint64_t offset)
{
    struct rt_lock *lock = rt_within(context, offset);
    return RT_LIKELY(!RT_READ(lock->is_wanted) && rt_swap_if_zero(&lock->holder, context->seat)) ||
           rt_wait_for_lock(context, offset);
}

static inline void rt_release(struct rt_context *context, uint64_t offset)
{
    RT_BARRIER();
    RT_WRITE(((struct rt_lock *)rt_within(context, offset))->holder, 0);
}

/* Does nothing if the handler has the lock already. May fail. */
void rt_lock(struct rt_context *context, uint64_t offset);
/* Ends the hit if the run has stopped, as it may have under the locks that were just taken. */
void rt_quit_if_stopped(struct rt_context *context);
void rt_unlock_all(struct rt_context *context);
