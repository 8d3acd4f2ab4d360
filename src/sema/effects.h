/* What each function may do when it runs, with all that it calls. */
#pragma once

#include "tree/tree.h"

enum {
    /* A function that is larger than this, with its calls inlined, minds the limits as it runs. */
    LARGEST_UNCHECKED_FUNCTION = 4096,
};

struct effects {
    unsigned builtin_traits; /* of all builtins; printing counts as BUILTIN_OUTPUT */
    uint64_t frame_slots;    /* a bit for each; EXPR_SITE_TEXT reads RT_FRAME_SITE */
    bool makes_strings;
    bool repeats;    /* it has a loop, or is too large to count */
    size_t size;     /* nodes once every call is inlined; SIZE_MAX if it can recurse */
    size_t own_size; /* nodes and locals, without its calls */
    bool has_foreach;
};

/* By index in program.functions. */
struct effects *effects_find(const struct program *program);
