/* Messages that point into a script: file, line, column, the source line and a caret. */
#pragma once

#include "util/arena.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

struct source {
    const char *name;
    const char *text; /* terminated */
    size_t length;
    bool is_library; /* hottap's own: its errors are shown at the caller */
    const uint32_t *line_starts;
    size_t line_count;
};

/* A run of bytes in a source. With no source, a message has no position. */
struct span {
    const struct source *source;
    uint32_t offset, length;
};

struct diagnostics {
    FILE *stream;             /* NULL only counts */
    GHashTable *said;         /* so that code which is compiled for many sites is faulted once */
    bool hide_warnings;       /* -w */
    bool warnings_are_errors; /* -W */
    unsigned errors, warnings;
    bool last_was_hidden; /* so its notes are hidden too */
};

/* `tag` is the message's stable name, such as "type-conflict". Tests match it, not the wording. */
void diag_error(struct diagnostics *diag, struct span span, const char *tag, const char *format,
                ...) G_GNUC_PRINTF(4, 5);
void diag_warning(struct diagnostics *diag, struct span span, const char *tag, const char *format,
                  ...) G_GNUC_PRINTF(4, 5);
/* Adds to the error or warning just before it. */
void diag_note(struct diagnostics *diag, struct span span, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Counts from 1. */
unsigned span_line(struct span span);
/* `text` must be terminated, and last as long as the arena. A byte-order mark is skipped. */
const struct source *source_new(struct arena *arena, const char *name, const char *text,
                                size_t length, bool is_library);
void diag_clear(struct diagnostics *diag);
