/*
 * Picks for each global the cheapest class that gives what one lock round each handler would.
 *
 * Only handlers in targets count towards a class, and only they take locks. A handler in the
 * tracer instead closes the gate on the hits that it conflicts with (see engine/engine.h).
 *
 * A handler keeps its locks to its end. It takes those of all its locked variables together, in
 * the order of their indexes, and then a keyed variable's stripe when it first touches the key.
 * So a variable is keyed only if no two handlers can take stripes in opposite orders.
 */
#pragma once

#include "tree/tree.h"

enum state_class {
    STATE_THREAD,
    STATE_SUMMED,
    STATE_READ_MOSTLY,
    STATE_KEYED,
    STATE_LOCKED,
};

struct variable_state {
    enum state_class class;
    const char *reason;
    size_t thread_key; /* STATE_THREAD: which key is always tid() */
    /*
     * Handlers in targets only add to it and ignore the result, so each thread has a shard that
     * the tracer takes away to read. True for STATE_SUMMED, and for STATE_THREAD where it holds.
     */
    bool sharded;
    bool iterated; /* some foreach visits it, so the order of its entries shows */
};

enum use {
    USE_READ = 1 << 0,
    USE_ADD = 1 << 1, /* +=, -=, ++, -- or <<<, with the result ignored */
    USE_WRITE = 1 << 2,
};

/* What a function does, with all that it calls. */
struct effects {
    uint8_t *uses;           /* enum use bits for each global */
    unsigned builtin_traits; /* of all builtins; printing counts as BUILTIN_OUTPUT */
    uint64_t frame_slots;    /* a bit for each; EXPR_SITE_TEXT reads RT_FRAME_SITE */
    bool recursive;          /* it can call itself */
    bool repeats;            /* it has a loop or reaches a recursive function */
    size_t size;             /* nodes once every call is inlined; SIZE_MAX if too many */
};

struct state_plan {
    struct variable_state *variables; /* by index in program.globals */
    struct effects *effects;          /* by index in program.functions */
    /*
     * By handler index: how many of the body's top-level statements run before its locked
     * variables are locked. Those statements touch no keyed or locked variable, and have no
     * effect but on locals, so `if (pid() != target()) next` costs no lock.
     */
    size_t *unlocked_statements;
};

/* Warns where an array that a handler indexes by tid() still needs a lock. */
struct state_plan *state_classify(const struct program *program, struct diagnostics *diag);
const char *state_class_name(enum state_class class);
