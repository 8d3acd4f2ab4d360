/* Picks the few names that a misspelt one is really close to. */
#pragma once

#include "util/arena.h"

enum {
    MOST_SUGGESTIONS = 3,
};

/* Start with only `wanted` set. */
struct suggestions {
    const char *wanted;
    const char *names[MOST_SUGGESTIONS];
    size_t count, distance;
};

void suggest(struct suggestions *suggestions, const char *name);
/* "; did you mean 'a' or 'b'?", or "" if nothing was close. */
const char *suggestions_text(struct arena *arena, const struct suggestions *suggestions);
