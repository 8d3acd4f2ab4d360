/* Clocks read from the time-stamp counter and scaled by the tracer. */
#pragma once

#include "runtime/base.h"

struct rt_context;

/* A straight line from ticks to CLOCK_MONOTONIC. */
struct rt_clock_line {
    uint64_t ticks, ns;
    uint64_t slope; /* nanoseconds in 2^32 ticks */
    uint64_t wall_offset;
};

/* The tracer writes the line that is not in use, so its death never leaves half of one. */
struct rt_clock {
    uint64_t sequence; /* its low bit picks the line. 0 if the counter is not to be trusted */
    struct rt_clock_line lines[2];
};

/* Orders events. Only differences mean anything. */
#ifdef __bpf__
uint64_t rt_ticks(void);
#define rt_ticks_in_order rt_ticks
#else
static inline uint64_t rt_ticks(void)
{
    return __builtin_ia32_rdtsc();
}

/* Left to itself the processor may read the counter early, even before it has taken a lock. */
static inline uint64_t rt_ticks_in_order(void)
{
    __asm__ volatile("lfence" ::: "memory");
    return rt_ticks();
}

static inline uint64_t rt_line_at(const struct rt_clock_line *line, uint64_t ticks)
{
    return line->ns + (uint64_t)((__int128)(int64_t)(ticks - line->ticks) * line->slope >> 32);
}
#endif

/* Any of clock_gettime()'s clocks, in nanoseconds. */
RT_COLD uint64_t rt_ask_kernel_the_time(uint64_t clock);

/* Builtins. */
uint64_t rt_monotonic_ns(struct rt_context *context);
uint64_t rt_wall_ns(struct rt_context *context);
uint64_t rt_cycles(struct rt_context *context);
