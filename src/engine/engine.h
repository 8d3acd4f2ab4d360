/*
 * The tracer's side of the runtime: it owns the shared memory, runs the tracer's handlers and
 * collects what all handlers record. It trusts nothing that it reads from the heap.
 *
 * To run a handler it closes the gate on conflicting hits, waits for those in flight, and takes
 * away the threads' shards. Hits that only add to shards resume at once; the others wait for the
 * handler's end.
 */
#pragma once

#include "codegen/code.h"
#include "runtime/heap.h"
#include "runtime/record.h"

struct engine;

/* Called on the caller's thread, in the order in which handlers took effect. */
struct engine_listener {
    void (*text)(void *data, enum rt_channel channel, const char *bytes, size_t length);
    void (*fault)(void *data, struct span where, const char *message); /* an uncaught error */
    void *data;
};

/* What a target needs. The descriptors stay the engine's. */
struct engine_memory {
    int control_fd; /* sizeof(struct rt_control), sealed against writing */
    int heap_fd;    /* control->heap_size bytes so far */
    struct rt_control *control;
    struct rt_root *root;
};

struct engine_tally {
    uint64_t counts[RT_TALLY_COUNT];
    bool corrupt; /* the heap made no sense, so results are not to be trusted */
};

/* The calling thread must live as long as the run: targets take its death for the tracer's. */
struct engine *engine_new(const struct program *program, const struct state_plan *plan,
                          const struct code *code, struct engine_listener listener, GError **error);
void engine_free(struct engine *engine);
const struct engine_memory *engine_memory(const struct engine *engine);

/* Readable when a target rings: for exit(), an error, output or a request. engine_poll clears it.
 */
int engine_doorbell(const struct engine *engine);
/* Passes on recorded output and keeps the clock true. Call it when rung, and every 20 ms or so. */
void engine_poll(struct engine *engine);

/*
 * Runs a site's handler in the tracer. Returns false, having done nothing, if a thread stayed in
 * a conflicting handler (stopped in a debugger, say); try again later.
 */
bool engine_run(struct engine *engine, const struct site *site);
/* Makes the handler that is running in the tracer give up. Safe in a signal handler. */
void engine_interrupt(struct engine *engine);

/* Hits are ignored until this is called, after the begin probes. */
void engine_start(struct engine *engine);
/* Hits are ignored from now on. */
void engine_stop(struct engine *engine);
/* Whether exit(), or an error past control->max_errors, has stopped the run. */
bool engine_stopped(const struct engine *engine);
/* Call once no target can be in a handler any more. It passes on all remaining output. */
void engine_finish(struct engine *engine);
/* Frees the blocks and locks of a process that has ended or called exec. */
void engine_forget_process(struct engine *engine, int32_t pid);

struct engine_tally engine_tally(const struct engine *engine);
/* How many times a hit has had to wait for this global's lock. */
uint64_t engine_contention(const struct engine *engine, const struct variable *variable);
