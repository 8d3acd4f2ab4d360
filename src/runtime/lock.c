#include "runtime/lock.h"

#include "runtime/platform.h"
#include "runtime/text.h"

enum {
    PATIENT_ROUNDS = 300, /* some milliseconds */
};

uint64_t rt_wait_for_lock(struct rt_context *context, uint64_t offset)
{
    struct rt_lock *lock = rt_within(context, offset);
    uint32_t awaited = 0;
    uint64_t round = 0;
    RT_LOOP (try, UINT32_MAX) {
        uint32_t holder = RT_READ(lock->holder);
        bool has_turn = round >= PATIENT_ROUNDS;
        if (!holder && (has_turn || !RT_READ(lock->is_wanted)) &&
            rt_swap_if_zero(&lock->holder, context->seat)) {
            lock->waits += lock->waits < UINT16_MAX;
            if (has_turn)
                RT_WRITE(lock->is_wanted, false);
            return true;
        }
        if (has_turn)
            RT_WRITE(lock->is_wanted, true);
        if (holder & RT_LOCK_STUCK || RT_READ(rt_root(context)->gate) & RT_GATE_ORPHANED)
            break;
        if (rt_back_off(round++)) {
            awaited = awaited ? awaited : holder;
        } else if (holder == awaited) {
            rt_swap_if_equal(&lock->holder, holder, holder | RT_LOCK_STUCK);
            break;
        } else {
            awaited = 0; /* it is changing hands, so this thread has only been unlucky */
            round = PATIENT_ROUNDS;
        }
    }
    rt_count(rt_root(context), RT_TALLY_TIMED_OUT);
    context->fault = RT_FAULT_QUIT;
    return false;
}

RT_FAST void rt_lock(struct rt_context *context, uint64_t offset)
{
    uint64_t held = context->lock_count;
    const struct rt_lock *lock = rt_within(context, offset);
    if (held && (RT_READ(lock->holder) & ~RT_LOCK_STUCK) == context->seat)
        return;
    if (held >= RT_MOST_LOCKS) {
        rt_fail_fatally(context, RT_LITERAL("this handler needs too many locks"));
    } else if (rt_acquire(context, offset)) {
        context->locks[RT_SMALL(held)] = (uint32_t)offset;
        context->lock_count = held + 1;
    }
}

RT_FAST void rt_quit_if_stopped(struct rt_context *context)
{
    if (RT_UNLIKELY(rt_is_over(rt_root(context))))
        context->fault = RT_FAULT_QUIT;
}

RT_FAST void rt_unlock_all(struct rt_context *context)
{
    RT_LOOP (i, rt_min(context->lock_count, RT_MOST_LOCKS))
        rt_release(context, context->locks[RT_SMALL(i)]);
    context->lock_count = 0;
}
