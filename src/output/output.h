/*
 * Writes the script's output from a thread of its own, so that a slow reader holds up nothing. What
 * is waiting to be written is kept in memory, and beyond that in a temporary file.
 */
#pragma once

#include "util/error.h"

#include <stdint.h>

struct output;

struct output_options {
    const char *path;       /* NULL for standard output */
    uint64_t rotation_size; /* 0 for one file; otherwise they are PATH.0, PATH.1 and so on */
    uint64_t files_kept;    /* 0 for all */
};

struct output *output_open(const struct output_options *options, GError **error);
/* Writes all that is left. Fails if anything could not be written. */
bool output_close(struct output *output, GError **error);

void output_write(struct output *output, const char *bytes, size_t length);
/* Hands what has been written so far to the thread. */
void output_flush(struct output *output);
/* The same, and waits a moment for it to be out, so that what goes elsewhere comes after it. */
void output_settle(struct output *output);
/* Starts the next file, if there is a series of them. */
void output_rotate(struct output *output);
/* While no target depends on the tracer, it waits for the reader rather than use the disk. */
void output_set_hurried(struct output *output, bool hurried);
bool output_has_failed(struct output *output);
/* Gives up on a reader that does not read. Safe in a signal handler. */
void output_abandon(struct output *output);
