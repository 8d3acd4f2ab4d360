/* Lists where a handler touches globals, in the order in which it would, and with what keys. */
#pragma once

#include "sema/effects.h"

enum use {
    USE_READ = 1 << 0,
    USE_ADD = 1 << 1, /* +=, -=, ++, -- or <<<, with the result ignored */
    USE_WRITE = 1 << 2,
};

/* Within one hit, expressions with the same number have the same value. */
typedef uint32_t value_number;

enum {
    VALUE_VARIES, /* not even equal to itself: it is in a loop, or an open key */
    VALUE_THREAD_ID,
};

/* Code that runs only if its parent does, but maybe not then. */
struct region {
    const struct region *parent;
};

struct touch {
    const struct variable *variable;
    enum use use;
    struct span span;
    value_number keys[MAX_KEYS];
    const struct region *region;
    size_t statement; /* which of the handler's top-level statements it is under */
    bool in_try, in_loop;
};

struct touches {
    VEC(struct touch) list;
    size_t first_effect; /* the first top-level statement that changes more than locals */
};

struct touches touches_find(struct arena *arena, const struct effects *effects,
                            const struct function *handler);
/* Whether `earlier` has always happened by the time that `later` does. */
bool touch_precedes(const struct touch *earlier, const struct touch *later);
