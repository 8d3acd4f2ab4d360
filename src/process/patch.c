#include "process/patch.h"

#include "runtime/guest/guest.h"
#include "util/proc.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

typedef VEC(struct entry) entry_list;

static bool descends_from(pid_t pid, pid_t ancestor)
{
    for (struct proc_stat stat; pid != ancestor && pid > 1 && proc_stat(pid, &stat);)
        pid = (pid_t)stat.fields[STAT_PARENT];
    return pid == ancestor;
}

static bool site_applies(const struct job *job, const struct site *site)
{
    return !site->code.pid || descends_from(job->tracee->pid, site->code.pid);
}

static bool hook_applies(void *data, const struct hook *hook)
{
    const struct job *job = data;
    return hook->site == LOADER_SITE ||
           site_applies(job, job->catalog->program->sites.items[hook->site]);
}

static bool can_land(void *data, uint64_t address, bool takes)
{
    struct job *job = data;
    uint64_t page = address & -(uint64_t)RT_PAGE;
    if (!job->landing_pages)
        job->landing_pages = arena_table(job->tracee->arena, NULL, NULL);
    return address + LANDING_SIZE <= page + RT_PAGE &&
           !g_hash_table_contains(job->landing_pages, (void *)page) &&
           maps_is_free(&job->tracee->maps, page, RT_PAGE) &&
           (!takes || g_hash_table_add(job->landing_pages, (void *)page));
}

static bool has_landing(const entry_list *entries, uint64_t page)
{
    VEC_EACH (entry, entries)
        if (entry.kind == ENTRY_LANDING && entry.landing == page)
            return true;
    return false;
}

/* Reserves the pages of a pun's landing. Gives false if something else is, or may come to be,
 * there. */
static bool reserve_landing(struct job *job, const struct stubs *stubs, size_t index,
                            entry_list *entries)
{
    uint64_t address = stubs->landings.items[index].address;
    for (size_t i = 0; i < index; i++)
        if (stubs->landings.items[i].address - address + LANDING_SIZE < 2 * (uint64_t)LANDING_SIZE)
            return false;
    for (uint64_t page = address & -(uint64_t)RT_PAGE;
         page != rt_round_up(address + LANDING_SIZE, RT_PAGE); page += RT_PAGE) {
        if (has_landing(entries, page))
            continue;
        if (!maps_is_free(&job->tracee->maps, page, RT_PAGE) ||
            !map_private(job->tracee, page, RT_PAGE, PROT_READ | PROT_EXEC, NULL))
            return false;
        VEC_PUSH(job->tracee->arena, entries, (struct entry){ENTRY_LANDING, .landing = page});
    }
    return true;
}

/* A pun with nowhere to land is an error, unless only wildcards asked for it. */
static bool give_up_pun(const struct job *job, const struct loaded_object *loaded,
                        const struct patch_plan *plan, const struct landing *landing,
                        GError **error)
{
    VEC_EACH (hook, &plan->hooks) {
        if (hook->resolved + loaded->bias - landing->window >= landing->window_size ||
            (hook->kind == HOOK_SYSCALL && hook->call_number < 0))
            continue;
        const struct site *site = hook->kind <= HOOK_HANDLER && hook->site != LOADER_SITE
                                      ? job->catalog->program->sites.items[hook->site]
                                      : NULL;
        const char *reason = "there is room for only one byte of a jump, and the address that it "
                             "would lead to is not free";
        if (!site || !site->code.from_wildcard)
            return fail(error,
                        "cannot patch %s in process %d: %s; probe a neighbouring site, or build "
                        "with -fPIE -pie and -falign-functions=16",
                        site ? site->texts[SITE_POINT] : loaded->object->path, job->tracee->pid,
                        reason);
        g_printerr("hottap: warning: skipping %s in process %d: %s\n", site->texts[SITE_POINT],
                   job->tracee->pid, reason);
    }
    return true;
}

static bool is_as_in_file(const struct tracee *tracee, const struct loaded_object *loaded,
                          const struct patch_plan *plan, GError **error)
{
    VEC_EACH (window, &plan->windows) {
        size_t size = window.end - window.start;
        g_autofree uint8_t *bytes = g_malloc(size);
        if (!tracee_read(tracee, loaded->bias + window.start, bytes, size) ||
            memcmp(bytes, object_bytes(loaded->object, window.start, &(size_t){0}), size) != 0)
            return fail(error,
                        "the code of %s in process %d differs from the file at 0x%" PRIx64
                        "; another tracer or a debugger may have patched it",
                        loaded->object->path, tracee->pid, window.start);
    }
    return true;
}

static void list_entries(const struct job *job, const struct loaded_object *loaded,
                         const struct stubs *stubs, GHashTable *skipped, entry_list *entries)
{
    struct arena *arena = job->tracee->arena;
    VEC_EACH (patch, &stubs->patches)
        if (!g_hash_table_contains(skipped, (void *)patch.address))
            VEC_PUSH(arena, entries, (struct entry){ENTRY_PATCH, .patch = patch});
    VEC_EACH (move, &stubs->moves)
        VEC_PUSH(arena, entries, (struct entry){ENTRY_MOVE, .move = move});
    const site_list *sites = catalog_sites(job->catalog, loaded->object);
    g_autoptr(GHashTable) semaphores = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; sites && i < sites->count; i++) {
        uint64_t semaphore = sites->items[i]->code.semaphore;
        if (semaphore && site_applies(job, sites->items[i]) &&
            g_hash_table_add(semaphores, (void *)semaphore))
            VEC_PUSH(
                arena, entries,
                (struct entry){ENTRY_SEMAPHORE, .semaphore.address = loaded->bias + semaphore});
    }
}

/* Adds the windows that cannot be patched after all to `skipped`. */
static bool reserve_landings(struct job *job, const struct loaded_object *loaded,
                             const struct stub_request *request, const struct stubs *stubs,
                             GHashTable *skipped, entry_list *entries, GError **error)
{
    VEC_EACH (landing, &stubs->landings) {
        if (reserve_landing(job, stubs, landing_index, entries))
            continue;
        if (!give_up_pun(job, loaded, request->plan, &landing, error))
            return false;
        g_hash_table_add(skipped, (void *)landing.window);
        g_hash_table_add(skipped, (void *)landing.partner);
    }
    return true;
}

/* Maps an area for stubs of about that size, and writes them again for its address. */
static bool map_area(struct job *job, const struct loaded_object *loaded,
                     struct stub_request *request, struct stubs *stubs, struct read_area *area,
                     GError **error)
{
    struct tracee *tracee = job->tracee;
    uint64_t code_offset = rt_round_up(area_entry_address(area, area->header.entry_count), RT_LINE);
    uint64_t near = (loaded->bias + request->plan->windows.items[0].start) & -(uint64_t)RT_PAGE;
    area->header.size = rt_round_up(code_offset + stubs->code.count, RT_PAGE);
    area->address = maps_find_near(&tracee->maps, near, area->header.size);
    request->address = area->address + code_offset;
    *stubs = stubs_write(tracee->arena, request);
    if (stubs->out_of_reach)
        return fail(error, "process %d has no free address within reach of a jump from %s",
                    tracee->pid, loaded->object->path);
    return map_private(tracee, area->address, area->header.size, PROT_READ | PROT_EXEC, error);
}

/* Writes an object's stubs and their entries, and patches nothing yet. */
static bool add_area(struct job *job, const struct loaded_object *loaded,
                     const struct patch_plan *plan, GError **error)
{
    struct tracee *tracee = job->tracee;
    const struct image *image = &job->catalog->code->image;
    struct stub_request request = {
        .plan = plan,
        .bias = loaded->bias,
        .image = job->journal.anchor.image,
        .before_call = image_symbol(image, "rt_before_call"),
        .after_call = image_symbol(image, "rt_after_call"),
        .applies = hook_applies,
        .can_land = can_land,
        .data = job,
        .pairs = arena_table(tracee->arena, NULL, NULL),
    };
    struct stubs stubs = stubs_write(tracee->arena, &request);
    entry_list entries = {0};
    g_autoptr(GHashTable) skipped = g_hash_table_new(NULL, NULL);
    bool can_go_on = reserve_landings(job, loaded, &request, &stubs, skipped, &entries, error);
    size_t landing_pages = entries.count;
    list_entries(job, loaded, &stubs, skipped, &entries);
    struct read_area area = {.header = {.next = job->journal.anchor.first_area,
                                        .entry_count = entries.count,
                                        .bias = loaded->bias}};
    if (!can_go_on || !map_area(job, loaded, &request, &stubs, &area, error)) {
        for (size_t i = 0; i < landing_pages; i++)
            TRACEE_CALL(tracee, SYS_munmap, entries.items[i].landing, RT_PAGE);
        return false;
    }

    entries.count = landing_pages;
    list_entries(job, loaded, &stubs, skipped, &entries);
    area.entries = entries.items;
    VEC_EACH (landing, &stubs.landings)
        if (!g_hash_table_contains(skipped, (void *)landing.window))
            tracee_write(tracee, landing.address, landing.code, sizeof landing.code);
    return tracee_put(tracee, request.address, stubs.code.items, stubs.code.count, error) &&
           journal_add_area(tracee, &job->journal, &area, error);
}

static bool apply_area(const struct tracee *tracee, const struct read_area *area, GError **error)
{
    for (size_t i = 0; i < area->header.entry_count; i++) {
        struct entry *entry = &area->entries[i];
        uint16_t count = 0;
        if (entry->kind == ENTRY_PATCH &&
            !tracee_put(tracee, entry->patch.address, entry->patch.patched, entry->patch.length,
                        error))
            return false;
        if (entry->kind == ENTRY_SEMAPHORE &&
            tracee_read(tracee, entry->semaphore.address, &count, sizeof count)) {
            count++;
            entry->semaphore.is_raised =
                tracee_write(tracee, entry->semaphore.address, &count, sizeof count);
            tracee_write(tracee, area_entry_address(area, i), entry, sizeof *entry);
        }
    }
    return true;
}

/* Without these hooks a new thread would share a context, or a read could fault. */
static bool has_needed_hooks(const struct loaded_object *loaded, const struct patch_plan *plan,
                             GError **error)
{
    VEC_EACH (hook, &plan->hooks)
        if (hook->refusal && (hook->kind == HOOK_SYSCALL || hook->kind == HOOK_LAST_UNMAP) &&
            hook->call_number >= 0)
            return fail(error, "cannot follow the system call at 0x%" PRIx64 " in %s: %s",
                        hook->address, loaded->object->path, hook->refusal);
    return true;
}

static bool is_patched(const struct journal *journal, const struct loaded_object *loaded)
{
    VEC_EACH (area, &journal->areas)
        if (area.header.bias == loaded->bias)
            return true;
    return false;
}

bool patch_objects(struct job *job, const loaded_object_list *objects, GError **error)
{
    size_t first_new = job->journal.areas.count;
    VEC_EACH (loaded, objects) {
        if (!loaded.object || is_patched(&job->journal, &loaded))
            continue;
        const struct patch_plan *plan = catalog_plan(job->installer->catalog, loaded.object);
        if (!has_needed_hooks(&loaded, plan, error) ||
            !is_as_in_file(job->tracee, &loaded, plan, error) ||
            (plan->windows.count && !add_area(job, &loaded, plan, error)))
            return false;
    }
    journal_move_threads(job->tracee, &job->journal, first_new, false);
    for (size_t i = first_new; i < job->journal.areas.count; i++)
        if (!apply_area(job->tracee, &job->journal.areas.items[i], error))
            return false;
    return true;
}
