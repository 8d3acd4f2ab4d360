/* The platform under the runtime in the kernel, where the heap is fixed and nothing can sleep. */
#include "runtime/platform.h"

enum {
    KTIME_GET_NS = 5,
    SPIN_ROUNDS = 10 * 1000,
};

_Static_assert(RT_KERNEL_SLACK == RT_SLACK, "a masked offset has as much room after it");

uint8_t rt_kernel_heap[RT_KERNEL_HEAP_SIZE + RT_KERNEL_SLACK]
    __attribute__((section(".bss.heap"), aligned(RT_LINE)));
struct rt_control rt_kernel_control __attribute__((section(".bss.control")));
volatile uint64_t rt_kernel_zero;
const char rt_kernel_first_literal[] __attribute__((section(RT_KERNEL_LITERAL_SECTION))) = "hottap";

uint64_t rt_ticks(void)
{
    return ((uint64_t (*)(void))KTIME_GET_NS)();
}

int64_t rt_cpu_ns(void)
{
    return (int64_t)rt_ticks();
}

bool rt_provide_heap(struct rt_context *context, uint64_t end)
{
    return end <= RT_KERNEL_LITERALS;
}

void rt_prepare_pages(struct rt_context *context, uint64_t offset, uint64_t size)
{
}

bool rt_back_off(uint64_t round)
{
    return round < SPIN_ROUNDS;
}

/* The tracer polls the doorbell. */
void rt_ring(struct rt_root *root)
{
    __atomic_fetch_add(&root->doorbell, 1, __ATOMIC_SEQ_CST);
}
