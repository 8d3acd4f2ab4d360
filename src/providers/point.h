/* Probe points, such as `process("a.out").mark("go")`. */
#pragma once

#include "util/diag.h"

enum argument_kind {
    ARGUMENT_NONE,
    ARGUMENT_NUMBER,
    ARGUMENT_STRING,
};

struct point_part {
    const char *name;
    enum argument_kind kind;
    int64_t number;
    const char *string;
};

struct probe_point {
    VEC(struct point_part) parts;
    struct span span;
};

/* Gives NULL if there is no part of that name. */
const struct point_part *point_find(const struct probe_point *point, const char *name);
/* As a script would write it. */
const char *point_text(struct arena *arena, const struct probe_point *point);
/* With the kinds of the arguments in place of their values: `process(s).mark(s)`. */
const char *point_pattern(struct arena *arena, const struct probe_point *point);
/* All of `head`, and then `tail` without its first `skipped` parts. */
struct probe_point point_join(struct arena *arena, const struct probe_point *head,
                              const struct probe_point *tail, size_t skipped);
