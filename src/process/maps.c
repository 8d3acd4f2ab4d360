#include "process/maps.h"

#include "util/proc.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>

#define LOWEST_ADDRESS (64ULL << 10)
#define HIGHEST_ADDRESS ((1ULL << 47) - 4096)
#define HEAP_GROWTH (256ULL << 30)
#define STACK_GAP (16ULL << 20)
#define MOST_STACK_GROWTH (64ULL << 30)
/* Above sanitizers' shadows and Go's arenas, and far below where mmap starts. */
#define REMOTE_START (0x3400ULL << 32)

bool maps_read(struct arena *arena, pid_t tid, struct maps *maps, GError **error)
{
    *maps = (struct maps){.arena = arena, .tid = tid};
    g_autofree char *text = proc_read(tid, "maps", NULL);
    if (!text)
        return fail_errno(error, "cannot read the memory map of process %d", tid);
    for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
        struct mapping mapping = {.start = strtoull(line, &line, 16)};
        mapping.end = strtoull(line + 1, &line, 16);
        mapping.is_executable = line[3] == 'x';
        mapping.is_shared = line[4] == 's';
        mapping.offset = strtoull(line + strlen(" rwxp"), &line, 16);
        unsigned major = (unsigned)strtoul(line, &line, 16);
        mapping.device = makedev(major, (unsigned)strtoul(line + 1, &line, 16));
        mapping.inode = strtoull(line, &line, 10);
        line += strspn(line, " ");
        mapping.path = arena_strndup(arena, line, (size_t)(end - line));
        VEC_PUSH(arena, &maps->list, mapping);
    }
    return true;
}

static int by_containing(const void *address, const void *item)
{
    const struct mapping *mapping = item;
    return *(const uint64_t *)address < mapping->start ? -1 : *(const uint64_t *)address >= mapping->end;
}

const struct mapping *maps_at(const struct maps *maps, uint64_t address)
{
    return maps->list.count ? bsearch(&address, maps->list.items, maps->list.count, sizeof(struct mapping), by_containing) : NULL;
}

const struct mapping *maps_of_memfd(const struct maps *maps, const char *name)
{
    g_autofree char *path = g_strdup_printf("/memfd:%s (deleted)", name);
    for (size_t i = 0; i < maps->list.count; i++)
        if (strcmp(maps->list.items[i].path, path) == 0)
            return &maps->list.items[i];
    return NULL;
}

static void learn_limits(struct maps *maps)
{
    struct proc_stat stat;
    struct rlimit stack = {RLIM_INFINITY, RLIM_INFINITY};
    proc_stat(maps->tid, &stat);
    prlimit(maps->tid, RLIMIT_STACK, NULL, &stack);
    maps->heap_start = stat.fields[STAT_START_BRK];
    maps->stack_limit = MIN(stack.rlim_cur, MOST_STACK_GROWTH) + STACK_GAP;
}

/* The usable part of the gap below mapping `index`. It is empty unless `*low < *high`. */
static void gap_below(struct maps *maps, size_t index, uint64_t *low, uint64_t *high)
{
    if (!maps->stack_limit)
        learn_limits(maps);
    const struct mapping *above = index < maps->list.count ? &maps->list.items[index] : NULL;
    const struct mapping *below = index ? &maps->list.items[index - 1] : NULL;
    *low = below ? MAX(below->end, LOWEST_ADDRESS) : LOWEST_ADDRESS;
    *high = above ? MIN(above->start, HIGHEST_ADDRESS) : HIGHEST_ADDRESS;
    if (above && strcmp(above->path, "[stack]") == 0)
        *high = MIN(*high, above->end - MIN(above->end, maps->stack_limit));
    bool holds_heap = (below && strcmp(below->path, "[heap]") == 0) || (*low <= maps->heap_start && maps->heap_start < *high);
    if (holds_heap)
        *low += HEAP_GROWTH;
}

bool maps_is_free(struct maps *maps, uint64_t start, uint64_t size)
{
    for (size_t i = 0; i <= maps->list.count; i++) {
        uint64_t low, high;
        gap_below(maps, i, &low, &high);
        if (low <= start && start < high && size <= high - start)
            return true;
    }
    return false;
}

uint64_t maps_find_near(struct maps *maps, uint64_t address, uint64_t size)
{
    uint64_t best = 0, least = UINT64_MAX;
    for (size_t i = 0; i <= maps->list.count; i++) {
        uint64_t low, high;
        gap_below(maps, i, &low, &high);
        if (low >= high || size > high - low)
            continue;
        uint64_t place = CLAMP(address, low, high - size);
        uint64_t distance = place > address ? place - address : address - place;
        if (distance < least)
            best = place;
        least = MIN(least, distance);
    }
    return best;
}

uint64_t maps_find_remote(struct maps *maps, uint64_t size)
{
    const unsigned tries = 64, megabyte_bits = 20;
    for (unsigned i = 0; i < tries; i++) {
        uint64_t start = REMOTE_START + ((uint64_t)(g_random_int() >> 8) << megabyte_bits);
        if (maps_is_free(maps, start, size))
            return start;
    }
    return 0;
}

void maps_note(struct maps *maps, uint64_t start, uint64_t size)
{
    struct mapping mapping = {.start = start, .end = start + size, .path = ""};
    VEC_PUSH(maps->arena, &maps->list, mapping);
    size_t i = maps->list.count - 1;
    for (; i && maps->list.items[i - 1].start > start; i--)
        maps->list.items[i] = maps->list.items[i - 1];
    maps->list.items[i] = mapping;
}
