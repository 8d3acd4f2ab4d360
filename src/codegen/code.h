/* A compiled program: machine code that runs unchanged at any address, in tracer and target. */
#pragma once

#include "runtime/variable.h"
#include "sema/state.h"
#include "tree/tree.h"
#include "util/error.h"

struct compiled_handler {
    /*
     * Offset in the code. In a target it is called with a frame above the return address (see
     * runtime/frame.h), and keeps every register but the flags. In the tracer it is a C function
     * of a context.
     */
    uint64_t entry;
    uint64_t frame_slots; /* a bit for each slot that must be filled */
    /* In a target, the gate bits at which it waits. In the tracer, those that it closes. */
    uint32_t gate;
};

/* Where the program's variables are, in bytes. */
struct layout {
    struct rt_variable *variables[PLACE_COUNT]; /* by global index, as each place sees them */
    uint32_t globals_end;                       /* of the fixed part of the heap */
    uint32_t block_size, record_size;
};

struct code {
    const uint8_t *bytes; /* instructions and constants; map them readable and executable */
    size_t size;
    GHashTable *symbols;
    struct compiled_handler *handlers; /* by handler index */
    struct layout layout;
    VEC(struct span) locations;       /* by the number in a fault's record */
    VEC(const struct expr *) formats; /* by the number in a print's record */
    unsigned target_traits;           /* the builtin traits of all handlers in targets */
    bool needs_membarrier;            /* a timer shares a variable with a handler in a target */
};

/* `dump` receives the optimised LLVM IR, and may be NULL. */
struct code *code_generate(const struct program *program, const struct state_plan *plan, FILE *dump,
                           GError **error);
void code_free(struct code *code);
/* The offset of a runtime function, which must exist. */
uint64_t code_symbol(const struct code *code, const char *name);
