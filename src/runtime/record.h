/* Handlers record; the tracer formats. */
#pragma once

#include "runtime/text.h"

enum rt_channel {
    RT_CHANNEL_OUTPUT,
    RT_CHANNEL_WARNING,
    RT_CHANNEL_COMMAND, /* system() */
    RT_CHANNEL_COUNT,
};

/* These three are builtins. */
void rt_emit(struct rt_context *context, uint64_t channel, rt_string text);
/* This handler runs to its end, but no other starts. */
void rt_exit(struct rt_context *context);
/* As rt_exit, and this handler ends too. It "fails", with RT_FAULT_QUIT. */
void rt_abort(struct rt_context *context);
