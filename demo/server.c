/*
 * A server whose two threads run tasks of about a microsecond, with a marker before each. For each
 * line on its input it prints how many tasks it has run, and the time.
 */
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/sdt.h>
#include <time.h>

enum {
    THREADS = 2,
    TASK_NS = 1000,
    TRIAL_ROUNDS = 1000 * 1000,
    TRIALS = 20,
};

struct worker {
    alignas(128) atomic_uint_fast64_t tasks_run;
};

static struct worker workers[THREADS];
static uint64_t rounds = TRIAL_ROUNDS;

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t churn(uint64_t state, uint64_t multiplier)
{
    for (uint64_t i = 0; i < rounds; i++)
        state = (state ^ state >> 29) * multiplier + i;
    return state;
}

static uint64_t parse_request(uint64_t state)
{
    return churn(state, 0x9e3779b97f4a7c15);
}

static uint64_t look_up_row(uint64_t state)
{
    return churn(state, 0xbf58476d1ce4e5b9);
}

static uint64_t send_reply(uint64_t state)
{
    return churn(state, 0x94d049bb133111eb);
}

static void *serve(void *data)
{
    static uint64_t (*const tasks[])(uint64_t) = {parse_request, look_up_row, look_up_row,
                                                  send_reply};
    struct worker *worker = data;
    for (uint64_t state = 1, done = 0;; done++) {
        uint64_t (*task)(uint64_t) = tasks[done % (sizeof tasks / sizeof *tasks)];
        STAP_PROBE1(server, task_start, task);
        state = task(state);
        atomic_store_explicit(&worker->tasks_run, done + 1, memory_order_relaxed);
    }
    return NULL;
}

static void calibrate(void)
{
    uint64_t quickest = UINT64_MAX;
    for (int i = 0; i < TRIALS; i++) {
        uint64_t start = now_ns();
        volatile uint64_t result = parse_request(start);
        (void)result;
        uint64_t took = now_ns() - start;
        quickest = took < quickest ? took : quickest;
    }
    rounds = (uint64_t)TRIAL_ROUNDS * TASK_NS / quickest;
}

int main(void)
{
    calibrate();
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&(pthread_t){0}, NULL, serve, &workers[i]) != 0)
            return 1;
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        uint64_t total = 0;
        for (int i = 0; i < THREADS; i++)
            total += workers[i].tasks_run;
        printf("%lu %lu\n", total, now_ns());
        fflush(stdout);
    }
    return 0;
}
