/* Wall-clock timers. */
#include "providers/provider.h"

#include <string.h>
#include <time.h>

#define SECOND 1000000000LL
#define SHORTEST_PERIOD 100000
#define LONGEST_PERIOD (100LL * 365 * 24 * 3600 * SECOND)

static int64_t nanoseconds_in(const char *unit)
{
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return unit[0] == 'j'   ? tick.tv_nsec
           : unit[0] == 's' ? SECOND
           : unit[0] == 'm' ? SECOND / 1000
           : unit[0] == 'u' ? 1000
                            : 1;
}

static bool resolve(const struct resolver *resolver, const struct probe_point *point,
                    site_list *sites, GError **error)
{
    const struct point_part *interval = &point->parts.items[1],
                            *randomize = point_find(point, "randomize");
    int64_t unit = nanoseconds_in(interval->name), spread = randomize ? randomize->number : 0;
    if (interval->number < 1 || interval->number > LONGEST_PERIOD / unit)
        return fail(error, "a timer's number must be above 0, and its period under a century");
    if (spread < 0 || spread > interval->number)
        return fail(error, "a timer is randomized by no less than 0 and no more than its period");
    int64_t period =
        strcmp(interval->name, "hz") == 0 ? SECOND / interval->number : interval->number * unit;
    VEC_PUSH(resolver->arena, sites,
             ARENA_NEW(resolver->arena, struct site, .place = PLACE_TRACER,
                       .trigger = TRIGGER_TIMER,
                       .timer = {(uint64_t)MAX(period, SHORTEST_PERIOD), (uint64_t)(spread * unit)},
                       .texts[SITE_POINT] = point_text(resolver->arena, point)));
    return true;
}

#define UNIT(name) "timer." name "(n)", "timer." name "(n).randomize(n)"

const struct provider timer_provider = {
    .patterns = (const char *const[]){UNIT("s"), UNIT("sec"), UNIT("ms"), UNIT("msec"), UNIT("us"),
                                      UNIT("usec"), UNIT("ns"), UNIT("nsec"), UNIT("jiffies"),
                                      "timer.hz(n)", NULL},
    .resolve = resolve,
};
