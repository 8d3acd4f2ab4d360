/* Every system call that the runtime makes goes through here. */
#pragma once

#include "runtime/base.h"

#include <asm/unistd.h>

/* Returns the negated errno on failure. Unused arguments may be left out. */
#define RT_SYSCALL(...) RT_SYSCALL_(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define RT_SYSCALL_(number, a, b, c, d, e, f, ...)                                                \
    rt_syscall(number, (uint64_t)(a), (uint64_t)(b), (uint64_t)(c), (uint64_t)(d), (uint64_t)(e), \
               (uint64_t)(f))

static inline int64_t rt_syscall(int64_t number, uint64_t a, uint64_t b, uint64_t c, uint64_t d,
                                 uint64_t e, uint64_t f)
{
    register uint64_t r10 __asm__("r10") = d;
    register uint64_t r8 __asm__("r8") = e;
    register uint64_t r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

/* Sleeps while the word holds `value`, for `ns` (under a second) at most. Gives whether for all. */
bool rt_sleep_on(const uint32_t *word, uint32_t value, uint64_t ns);
void rt_wake_all(uint32_t *word);
