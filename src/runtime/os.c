#include "runtime/os.h"

#include <linux/errno.h>
#include <linux/futex.h>
#include <linux/time_types.h>

bool rt_sleep_on(const uint32_t *word, uint32_t value, uint64_t ns)
{
    struct __kernel_timespec timeout = {.tv_nsec = (int64_t)ns};
    return RT_SYSCALL(__NR_futex, word, FUTEX_WAIT, value, &timeout) == -ETIMEDOUT;
}

void rt_wake_all(uint32_t *word)
{
    RT_SYSCALL(__NR_futex, word, FUTEX_WAKE, INT32_MAX);
}
