#include "runtime/clock.h"

#include "runtime/context.h"
#include "runtime/os.h"

#include <linux/time.h>
#include <linux/time_types.h>

uint64_t rt_ask_kernel_the_time(uint64_t clock)
{
    struct __kernel_timespec now = {0};
    RT_SYSCALL(__NR_clock_gettime, clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t read_clock(const struct rt_clock *clock, bool wall)
{
    for (;;) {
        uint64_t sequence = RT_READ(clock->sequence);
        if (RT_UNLIKELY(!sequence))
            return rt_ask_kernel_the_time(wall ? CLOCK_REALTIME : CLOCK_MONOTONIC);
        RT_BARRIER();
        const struct rt_clock_line *line = &clock->lines[sequence & 1];
        uint64_t ns = rt_line_at(line, rt_ticks()) + (wall ? line->wall_offset : 0);
        RT_BARRIER();
        if (RT_LIKELY(RT_READ(clock->sequence) == sequence))
            return ns;
    }
}

RT_FAST uint64_t rt_monotonic_ns(struct rt_context *context)
{
    return read_clock(&context->control->clock, false);
}

RT_FAST uint64_t rt_wall_ns(struct rt_context *context)
{
    return read_clock(&context->control->clock, true);
}

RT_FAST uint64_t rt_cycles(struct rt_context *context)
{
    return rt_ticks();
}
