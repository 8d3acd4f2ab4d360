/* What differs when the runtime is built for BPF. Only base.h includes this. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    RT_KERNEL_HEAP_SIZE = 16 << 20,
    RT_KERNEL_SLACK = 128 << 10,
    /* The loader copies the section of literals to the end of the heap. */
    RT_KERNEL_LITERALS = RT_KERNEL_HEAP_SIZE - (64 << 10),
};

#define RT_KERNEL_LITERAL_SECTION ".rodata.literals"

#ifdef __bpf__
extern uint8_t rt_kernel_heap[RT_KERNEL_HEAP_SIZE + RT_KERNEL_SLACK];
extern const char rt_kernel_first_literal[];
/* The verifier does not know this, so it checks a loop's body once and not once for each count. */
extern volatile uint64_t rt_kernel_zero;

/* Keeps the compiler from dropping or moving a check that the verifier needs to see. */
static inline uint64_t rt_opaque(uint64_t value)
{
    __asm__ volatile("" : "+r"(value));
    return value;
}

/* The verifier forgets all but the alignment, so that many paths look alike to it. */
static inline uint8_t *rt_kernel_at(uint64_t offset)
{
    return rt_kernel_heap + (rt_opaque(offset + 8 * rt_kernel_zero) & (RT_KERNEL_HEAP_SIZE - 1));
}

/* The verifier lets a pointer become a number only as its distance from another. */
static inline uint64_t rt_kernel_distance(const void *from, const void *to)
{
    __asm__("%0 -= %1" : "+r"(to) : "r"(from));
    return (uint64_t)to;
}

#define rt_kernel_offset(bytes) rt_kernel_distance(rt_kernel_heap, bytes)
#define RT_KERNEL_LITERAL(text)                                                                 \
    ({                                                                                          \
        static const char literal[] __attribute__((section(RT_KERNEL_LITERAL_SECTION))) = text; \
        RT_KERNEL_LITERALS + rt_kernel_distance(rt_kernel_first_literal, literal);              \
    })

/* may_goto: the kernel ends a loop that has run too long, so the verifier need not bound it. */
static inline __attribute__((always_inline)) bool rt_kernel_may_go_on(void)
{
    __asm__ goto("may_goto %l[stop]" : : : : stop);
    return true;
stop:
    return false;
}

#define RT_SMALL(index) (rt_opaque((index) + rt_kernel_zero) & UINT8_MAX)
#define RT_MAY_GO_ON() rt_kernel_may_go_on()
#define RT_LOOP(index, bound)                                                                     \
    for (uint64_t index = rt_kernel_zero; RT_MAY_GO_ON() && (index = rt_opaque(index)) < (bound); \
         index++)
#endif
