#include "util/suggest.h"

#include <string.h>

enum {
    LONGEST_NAME = 128,
};

/* Edits that turn one into the other, ignoring case. Swapping two neighbours is one edit. */
static size_t distance_between(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t rows[3][LONGEST_NAME + 1];
    for (size_t i = 0; i <= a_length; i++) {
        uint8_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_length; j++) {
            int best = (int)(i + j);
            if (i && j)
                best = MIN(MIN(above[j], row[j - 1]) + 1,
                           above[j - 1] + (g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1])));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, two_above[j - 2] + 1);
            row[j] = (uint8_t)best;
        }
    }
    return rows[a_length % 3][b_length];
}

void suggest(struct suggestions *suggestions, const char *name)
{
    size_t wanted = strlen(suggestions->wanted), length = strlen(name);
    size_t allowed = MIN(wanted < 3 ? 0 : (wanted + 3) / 5, 3);
    if (MAX(wanted, length) > MIN(LONGEST_NAME, MIN(wanted, length) + allowed) ||
        strcmp(name, suggestions->wanted) == 0)
        return;
    size_t distance = distance_between(suggestions->wanted, wanted, name, length);
    if (distance > allowed || (suggestions->count && distance > suggestions->distance))
        return;
    if (distance < suggestions->distance)
        suggestions->count = 0;
    suggestions->distance = distance;

    /* Kept in alphabetical order, so that the order of asking does not show. */
    for (size_t i = 0; i < suggestions->count; i++) {
        int order = strcmp(name, suggestions->names[i]);
        if (order == 0)
            return;
        if (order < 0) {
            const char *displaced = suggestions->names[i];
            suggestions->names[i] = name;
            name = displaced;
        }
    }
    if (suggestions->count < MOST_SUGGESTIONS)
        suggestions->names[suggestions->count++] = name;
}

const char *suggestions_text(struct arena *arena, const struct suggestions *suggestions)
{
    const char *text = "";
    for (size_t i = 0; i < suggestions->count; i++) {
        bool is_last = i + 1 == suggestions->count;
        text = arena_printf(arena, "%s%s'%s'%s", text,
                            !i        ? "; did you mean "
                            : is_last ? " or "
                                      : ", ",
                            suggestions->names[i], is_last ? "?" : "");
    }
    return text;
}
