/* The platform under the runtime in a target and in the tracer. */
#include "runtime/platform.h"

#include "runtime/guest/guest.h"
#include "runtime/os.h"
#include "runtime/text.h"

#include <linux/time.h>

enum {
    MILLISECOND = 1000 * 1000,
    NAP_NS = 10 * MILLISECOND,
    FULL_NAP = 20, /* counts as this many that a signal cut short */
    MOST_SILENT_NAPS = 25 * FULL_NAP,
    FAULT_AROUND = 64 * 1024,
    EARLY_WARNING = 512 * 1024, /* ask for more heap while this much is left */

    SPIN_ROUNDS = 200,
    YIELD_ROUNDS = SPIN_ROUNDS + 20,
    SHORT_SLEEP_ROUNDS = YIELD_ROUNDS + 100,
    ALL_ROUNDS = SHORT_SLEEP_ROUNDS + 1000,
};

void rt_ring(struct rt_root *root)
{
    __atomic_fetch_add(&root->doorbell, 1, __ATOMIC_SEQ_CST);
    rt_wake_all(&root->doorbell);
}

bool rt_wait_for_tracer(struct rt_context *context, struct rt_patience *patience,
                        const uint32_t *word, uint32_t value)
{
    struct rt_root *root = rt_root(context);
    uint32_t pulse = RT_READ(root->pulse);
    if (RT_READ(root->gate) & RT_GATE_ORPHANED || pulse == context->given_up_at)
        return false;
    if (pulse != patience->pulse)
        *patience = (struct rt_patience){.pulse = pulse};
    if (patience->silent_naps >= MOST_SILENT_NAPS) {
        context->given_up_at = pulse;
        return false;
    }
    patience->silent_naps += rt_sleep_on(word, value, NAP_NS) ? FULL_NAP : 1;
    return true;
}

static bool map_up_to(struct rt_context *context, uint64_t offset)
{
    uint64_t reach = RT_READ(context->control->heap_size) - RT_SLACK;
    if (offset > reach)
        return false;
    if (context->host)
        context->heap_reach = reach;
    return context->host || (rt_guest_map_heap(context) && offset <= context->heap_reach);
}

uint64_t rt_reach_further(struct rt_context *context, uint64_t offset)
{
    if (map_up_to(context, offset))
        return true;
    if (offset <= RT_READ(context->control->heap_size) - RT_SLACK)
        rt_fail_fatally(context, RT_LITERAL("the target has no address space left for variables"));
    else
        rt_note_corruption(context);
    return false;
}

static void ask_for_heap(struct rt_root *root, uint64_t size)
{
    uint64_t wanted = RT_READ(root->wanted);
    if (size > wanted && __sync_bool_compare_and_swap(&root->wanted, wanted, size))
        rt_ring(root);
}

/* The tracer grows the heap, so that it is the tracer that pays for the pages. */
static void wait_for_heap(struct rt_context *context, uint64_t size)
{
    struct rt_root *root = rt_root(context);
    struct rt_patience patience = {0};
    for (;;) {
        uint32_t pulse = RT_READ(root->pulse);
        if (size <= RT_READ(context->control->heap_size) ||
            size > RT_READ(context->control->heap_limit))
            return;
        ask_for_heap(root, size);
        if (!rt_wait_for_tracer(context, &patience, &root->pulse, pulse))
            return;
    }
}

bool rt_provide_heap(struct rt_context *context, uint64_t end)
{
    uint64_t size = RT_READ(context->control->heap_size);
    if (end + RT_SLACK + EARLY_WARNING > size) {
        if (context->host) {
            context->host->grow_heap(context->host, end + RT_SLACK);
        } else {
            ask_for_heap(rt_root(context), size + 1);
            wait_for_heap(context, end + RT_SLACK);
        }
    }
    return end <= context->heap_reach || map_up_to(context, end);
}

/* A read fault maps the pages round it too, and writable; a write fault maps only its own. */
void rt_prepare_pages(struct rt_context *context, uint64_t offset, uint64_t size)
{
    for (uint64_t at = offset; at < offset + size; at = rt_round_up(at + 1, FAULT_AROUND))
        (void)RT_READ(context->heap[at]);
}

int64_t rt_cpu_ns(void)
{
    return (int64_t)rt_ask_kernel_the_time(CLOCK_THREAD_CPUTIME_ID);
}

bool rt_back_off(uint64_t round)
{
    uint32_t never_woken = 0;
    if (round < SPIN_ROUNDS)
        __builtin_ia32_pause();
    else if (round < YIELD_ROUNDS)
        RT_SYSCALL(__NR_sched_yield);
    else
        rt_sleep_on(&never_woken, 0, round < SHORT_SLEEP_ROUNDS ? MILLISECOND / 20 : MILLISECOND);
    return round < ALL_ROUNDS;
}
