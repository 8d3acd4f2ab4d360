#include "runtime/control.h"

#include "runtime/lock.h"
#include "runtime/platform.h"
#include "runtime/record.h"
#include "runtime/statistic.h"

enum {
    ACTIONS_BETWEEN_CHECKS = 16 * 1024,
};

static void raise(struct rt_context *context, enum rt_fault fault, rt_string message)
{
    if (context->fault)
        return;
    context->fault = fault;
    context->message = message;
    context->location = 0;
}

RT_COLD void rt_fail(struct rt_context *context, rt_string message)
{
    raise(context, RT_FAULT_ERROR, message);
}

RT_COLD uint64_t rt_refuse(struct rt_context *context, rt_string message)
{
    rt_fail(context, message);
    return 0;
}

RT_COLD void rt_fail_fatally(struct rt_context *context, rt_string message)
{
    raise(context, RT_FAULT_FATAL, message);
}

static inline bool can_divide_by(struct rt_context *context, int64_t divisor)
{
    if (RT_UNLIKELY(!divisor))
        rt_fail(context, RT_LITERAL("division by 0"));
    return divisor;
}

/* By magnitudes, so that the least value divided by -1 does not trap, and BPF can do it. */
RT_FAST int64_t rt_divide(struct rt_context *context, int64_t dividend, int64_t divisor)
{
    if (!can_divide_by(context, divisor))
        return 0;
    uint64_t quotient = rt_magnitude(dividend) / rt_magnitude(divisor);
    return (int64_t)((dividend < 0) != (divisor < 0) ? -quotient : quotient);
}

RT_FAST int64_t rt_remainder(struct rt_context *context, int64_t dividend, int64_t divisor)
{
    if (!can_divide_by(context, divisor))
        return 0;
    uint64_t remainder = rt_magnitude(dividend) % rt_magnitude(divisor);
    return (int64_t)(dividend < 0 ? -remainder : remainder);
}

static inline void take_actions(struct rt_context *context, uint64_t actions)
{
    context->actions = (int64_t)rt_min(actions, ACTIONS_BETWEEN_CHECKS);
    context->actions_in_reserve = actions - (uint64_t)context->actions;
}

RT_FAST void rt_budget(struct rt_context *context, uint64_t actions, int64_t cpu_ns)
{
    take_actions(context, actions);
    context->cpu_deadline = -cpu_ns;
}

/* The time is counted from the first check, so that a short handler never reads this clock. */
static bool has_time_left(struct rt_context *context)
{
    if (context->cpu_deadline < 0)
        context->cpu_deadline = rt_cpu_ns() - context->cpu_deadline;
    return !context->cpu_deadline || rt_cpu_ns() < context->cpu_deadline;
}

RT_COLD void rt_renew_budget(struct rt_context *context);

void rt_renew_budget(struct rt_context *context)
{
#ifndef __bpf__
    if (context->host && context->host->interrupted) {
        context->fault = RT_FAULT_QUIT;
        return;
    }
#endif
    if (context->actions_in_reserve && has_time_left(context))
        take_actions(context, context->actions_in_reserve - 1);
    else
        rt_fail_fatally(context,
                        RT_LITERAL("this handler ran too long; -DMAXACTION sets the limit"));
}

RT_FAST void rt_act(struct rt_context *context)
{
    if (RT_UNLIKELY(--context->actions < 0))
        rt_renew_budget(context);
}

void rt_descend(struct rt_context *context, uint64_t depth)
{
    if (depth > rt_control(context)->max_nesting)
        rt_fail(context, RT_LITERAL("calls nest too deeply; -DMAXNESTING sets the limit"));
    else if ((uint64_t)__builtin_frame_address(0) < context->stack_floor)
        rt_fail(context, RT_LITERAL("calls nest too deeply for the handler's stack"));
    else
        rt_act(context);
}

RT_FAST void rt_locate(struct rt_context *context, uint64_t location)
{
    if (!context->location)
        context->location = (uint32_t)location;
}

RT_FAST uint64_t rt_catch(struct rt_context *context)
{
    if (context->fault != RT_FAULT_ERROR)
        return false;
    context->fault = RT_FAULT_NONE;
    return true;
}

static void report_error(struct rt_context *context)
{
    struct rt_root *root = rt_root(context);
    uint64_t errors = __atomic_add_fetch(&root->tallies[RT_TALLY_ERRORS], 1, __ATOMIC_RELAXED);
    rt_record(context, RT_RECORD_FAULT, (uint64_t[]){context->location, context->message},
              RT_LITERAL(RT_MESSAGE_SIGNATURE));
    if (errors > rt_control(context)->max_errors)
        rt_stop(root);
}

RT_COLD void rt_conclude(struct rt_context *context)
{
    if (context->fault == RT_FAULT_ERROR || context->fault == RT_FAULT_FATAL)
        report_error(context);
    context->fault = RT_FAULT_NONE;
    context->scratch_next = context->scratch_start;
    rt_publish(context);
    rt_unlock_all(context);
}
