/* begin, end, error and never. */
#include "providers/provider.h"

#include <string.h>

static bool resolve(const struct resolver *resolver, const struct probe_point *point,
                    site_list *sites, GError **error)
{
    (void)error;
    const struct point_part *part = &point->parts.items[0];
    enum trigger trigger = strcmp(part->name, "begin") == 0   ? TRIGGER_BEGIN
                           : strcmp(part->name, "end") == 0   ? TRIGGER_END
                           : strcmp(part->name, "error") == 0 ? TRIGGER_ERROR
                                                              : TRIGGER_NEVER;
    VEC_PUSH(resolver->arena, sites,
             ARENA_NEW(resolver->arena, struct site, .place = PLACE_TRACER, .trigger = trigger,
                       .order = part->number,
                       .texts[SITE_POINT] = point_text(resolver->arena, point)));
    return true;
}

const struct provider lifecycle_provider = {
    .patterns = (const char *const[]){"begin", "begin(n)", "end", "end(n)", "error", "error(n)",
                                      "never", NULL},
    .resolve = resolve,
};
