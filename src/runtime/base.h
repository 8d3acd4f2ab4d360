/*
 * The runtime is freestanding C that runs in targets, in the tracer and in the kernel. So it calls
 * no library, has no writable globals, no pointers in its constants and no large frames, uses only
 * general registers, and writes every loop with RT_LOOP. Code outside `#ifndef __bpf__` also makes
 * no indirect call and takes at most five parameters.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An entry point that is worth inlining into the smallest handlers. */
#ifdef __bpf__
#define RT_FAST
#else
#define RT_FAST __attribute__((hot))
#endif
/* The rare half of one. */
#define RT_COLD __attribute__((noinline))

#define RT_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define RT_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* For memory that another thread may change: read it once, then check what was read. */
#define RT_READ(place) (*(const volatile __typeof__(place) *)&(place))
#define RT_WRITE(place, value) (*(volatile __typeof__(place) *)&(place) = (value))
/* x86 keeps stores, and loads, in order; this makes the compiler do so too. */
#define RT_BARRIER() __asm__ volatile("" ::: "memory")

#ifdef __bpf__
#include "runtime/kernel.h"
#else
/* Counts `index` from 0 to below `bound`. */
#define RT_LOOP(index, bound) for (uint64_t index = 0; index < (bound); index++)
/* An index that is below 256, in a way that the verifier can see. */
#define RT_SMALL(index) (index)
/* Any other loop asks this each time round. */
#define RT_MAY_GO_ON() true
/* Callable from a handler that is still on the program's stack: it keeps all registers but r11. */
#define RT_PRESERVING __attribute__((preserve_most, noinline))
#endif

static inline uint64_t rt_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t rt_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* `unit` is a power of two. */
static inline uint64_t rt_round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) & -unit;
}

static inline uint64_t rt_magnitude(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

static inline bool rt_swap_if_equal(uint32_t *word, uint32_t expected, uint32_t value)
{
    return __sync_bool_compare_and_swap(word, expected, value);
}

static inline bool rt_swap_if_zero(uint32_t *word, uint32_t value)
{
    return rt_swap_if_equal(word, 0, value);
}
