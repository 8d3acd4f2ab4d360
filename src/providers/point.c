#include "providers/point.h"

#include <inttypes.h>
#include <string.h>

const struct point_part *point_find(const struct probe_point *point, const char *name)
{
    for (size_t i = 0; i < point->parts.count; i++)
        if (strcmp(point->parts.items[i].name, name) == 0)
            return &point->parts.items[i];
    return NULL;
}

static const char *spell(struct arena *arena, const struct probe_point *point, bool with_values)
{
    g_autoptr(GString) text = g_string_new("");
    VEC_EACH (part, &point->parts) {
        g_string_append(g_string_append(text, part_index ? "." : ""), part.name);
        if (part.kind != ARGUMENT_NONE && !with_values)
            g_string_append(text, part.kind == ARGUMENT_STRING ? "(s)" : "(n)");
        else if (part.kind == ARGUMENT_STRING)
            g_string_append_printf(text, "(\"%s\")", part.string);
        else if (part.kind == ARGUMENT_NUMBER)
            g_string_append_printf(text, "(%" PRId64 ")", part.number);
    }
    return arena_strdup(arena, text->str);
}

const char *point_text(struct arena *arena, const struct probe_point *point)
{
    return spell(arena, point, true);
}

const char *point_pattern(struct arena *arena, const struct probe_point *point)
{
    return spell(arena, point, false);
}

struct probe_point point_join(struct arena *arena, const struct probe_point *head,
                              const struct probe_point *tail, size_t skipped)
{
    struct probe_point joined = {.span = head->span};
    VEC_EACH (part, &head->parts)
        VEC_PUSH(arena, &joined.parts, part);
    for (size_t i = skipped; i < tail->parts.count; i++)
        VEC_PUSH(arena, &joined.parts, tail->parts.items[i]);
    return joined;
}
