/*
 * SystemTap's printf formats. A handler calls this for sprintf, and the tracer for recorded prints.
 *
 * Formats reach here checked. Each conversion takes its `*` width, its `*` precision and its value
 * from the arguments. For %m and %M the value is a string: the bytes, already read.
 */
#pragma once

#include "runtime/text.h"

enum {
    RT_UNSPECIFIED = -1,
    RT_FROM_ARGUMENT = -2,
};

struct rt_conversion {
    int64_t width, precision;
    bool left, zeros, plus, space, alternate;
    uint8_t letter; /* 0 if the format ends first */
};

/* Reads the conversion whose `%` is just before `offset`, and gives the offset after it. */
uint64_t rt_parse_conversion(rt_string format, uint64_t offset, struct rt_conversion *conversion);
/* The whole text, which only RT_LONGEST_STRING limits. May fail. */
rt_string rt_render(struct rt_context *context, rt_string format, const uint64_t *arguments);
/* The same, as a script's value: cut at control->max_string. */
rt_string rt_sprintf(struct rt_context *context, rt_string format, const uint64_t *arguments);
