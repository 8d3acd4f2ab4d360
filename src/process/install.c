#include "process/install.h"

#include "process/journal.h"
#include "runtime/guest/guest.h"
#include "util/proc.h"

#include <inttypes.h>
#include <linux/membarrier.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

struct job {
    struct tracee *tracee;
    const struct installer *installer;
    const struct catalog *catalog;
    struct journal journal;
    GHashTable *landing_pages; /* that pairs have chosen */
};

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

static bool write_or_fail(const struct tracee *tracee, uint64_t address, const void *bytes,
                          size_t size, GError **error)
{
    return tracee_write(tracee, address, bytes, size) ||
           fail_errno(error, "cannot write to process %d", tracee->pid);
}

static bool save_anchor(const struct job *job, GError **error)
{
    return write_or_fail(job->tracee, job->journal.address, &job->journal.anchor,
                         sizeof job->journal.anchor, error);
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
                          const struct window *window)
{
    size_t size = window->end - window->start;
    g_autofree uint8_t *bytes = g_malloc(size);
    return tracee_read(tracee, loaded->bias + window->start, bytes, size) &&
           memcmp(bytes, object_bytes(loaded->object, window->start, &(size_t){0}), size) == 0;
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

/* Writes an object's stubs and their entries, and patches nothing yet. */
static bool add_area(struct job *job, const struct loaded_object *loaded,
                     const struct patch_plan *plan, GError **error)
{
    struct tracee *tracee = job->tracee;
    const struct image *image = &job->catalog->code->image;
    VEC_EACH (window, &plan->windows)
        if (!is_as_in_file(tracee, loaded, &window))
            return fail(error,
                        "the code of %s in process %d differs from the file at 0x%" PRIx64
                        "; another tracer or a debugger may have patched it",
                        loaded->object->path, tracee->pid, window.start);
    struct stub_request request = {plan,
                                   loaded->bias,
                                   0,
                                   job->journal.anchor.image,
                                   image_symbol(image, "rt_before_call"),
                                   image_symbol(image, "rt_after_call"),
                                   hook_applies,
                                   can_land,
                                   job,
                                   arena_table(tracee->arena, NULL, NULL)};
    struct stubs stubs = stubs_write(tracee->arena, &request);
    entry_list entries = {0};
    g_autoptr(GHashTable) skipped = g_hash_table_new(NULL, NULL);
    bool placed = true;
    VEC_EACH (landing, &stubs.landings) {
        if (!placed || reserve_landing(job, &stubs, landing_index, &entries))
            continue;
        placed = give_up_pun(job, loaded, plan, &landing, error);
        g_hash_table_add(skipped, (void *)landing.window);
        g_hash_table_add(skipped, (void *)landing.partner);
    }
    size_t landing_pages = entries.count;
    list_entries(job, loaded, &stubs, skipped, &entries);

    struct read_area area = {.header = {job->journal.anchor.first_area,
                                        .entry_count = entries.count, .bias = loaded->bias}};
    uint64_t code_offset = rt_round_up(area_entry_address(&area, entries.count), RT_LINE);
    area.header.size = rt_round_up(code_offset + stubs.code.count, RT_PAGE);
    area.address = maps_find_near(
        &tracee->maps, (loaded->bias + plan->windows.items[0].start) & -(uint64_t)RT_PAGE,
        area.header.size);
    request.address = area.address + code_offset;
    stubs = stubs_write(tracee->arena, &request);
    if (placed && stubs.out_of_reach)
        placed = fail(error, "process %d has no free address within reach of a jump from %s",
                      tracee->pid, loaded->object->path);
    if (!placed ||
        !map_private(tracee, area.address, area.header.size, PROT_READ | PROT_EXEC, error)) {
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
    job->journal.anchor.first_area = area.address;
    VEC_PUSH(tracee->arena, &job->journal.areas, area);
    return write_or_fail(tracee, area.address, &area.header, sizeof area.header, error) &&
           write_or_fail(tracee, area_entry_address(&area, 0), entries.items,
                         entries.count * sizeof *entries.items, error) &&
           write_or_fail(tracee, request.address, stubs.code.items, stubs.code.count, error) &&
           save_anchor(job, error);
}

static bool apply_area(const struct tracee *tracee, const struct read_area *area, GError **error)
{
    for (size_t i = 0; i < area->header.entry_count; i++) {
        struct entry *entry = &area->entries[i];
        uint16_t count = 0;
        if (entry->kind == ENTRY_PATCH &&
            !write_or_fail(tracee, entry->patch.address, entry->patch.patched, entry->patch.length,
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

static bool patch_objects(struct job *job, const loaded_object_list *objects, GError **error)
{
    size_t first_new = job->journal.areas.count;
    VEC_EACH (loaded, objects) {
        if (!loaded.object || is_patched(&job->journal, &loaded))
            continue;
        const struct patch_plan *plan = catalog_plan(job->installer->catalog, loaded.object);
        if (!has_needed_hooks(&loaded, plan, error) ||
            (plan->windows.count && !add_area(job, &loaded, plan, error)))
            return false;
    }
    journal_move_threads(job->tracee, &job->journal, first_new, false);
    for (size_t i = first_new; i < job->journal.areas.count; i++)
        if (!apply_area(job->tracee, &job->journal.areas.items[i], error))
            return false;
    return true;
}

/* Near the first sites, so that their stubs can call it directly. */
static uint64_t place_for_image(struct job *job, const loaded_object_list *objects, uint64_t size)
{
    uint64_t near = job->journal.address;
    for (size_t i = objects->count; i-- > 0;)
        if (catalog_sites(job->catalog, objects->items[i].object))
            near = objects->items[i].bias + objects->items[i].object->segments.items[0].address;
    return maps_find_near(&job->tracee->maps, near & -(uint64_t)RT_PAGE, size);
}

static bool is_program_or_memory(const struct maps *maps, const struct mapping *mapping)
{
    if (mapping->path[0] != '/' || g_str_has_prefix(mapping->path, "/dev/zero") ||
        g_str_has_prefix(mapping->path, "/SYSV"))
        return true;
    for (const struct mapping *other = mapping;
         other < maps->list.items + maps->list.count && other->inode == mapping->inode; other++)
        if (other->is_executable)
            return true;
    for (const struct mapping *other = mapping;
         other-- > maps->list.items && other->inode == mapping->inode;)
        if (other->is_executable)
            return true;
    return false;
}

static void list_fragile(const struct maps *maps, struct rt_fragile *fragile)
{
    for (const struct mapping *mapping = maps->list.items;
         mapping < maps->list.items + maps->list.count; mapping++) {
        if (is_program_or_memory(maps, mapping))
            continue;
        fragile->overflowed = fragile->count == RT_MOST_FRAGILE;
        if (!fragile->overflowed)
            fragile->ranges[fragile->count++] = (struct rt_range){mapping->start, mapping->end};
    }
}

static bool map_image(struct job *job, const loaded_object_list *objects, uint64_t heap_size,
                      GError **error)
{
    struct tracee *tracee = job->tracee;
    const struct image *image = &job->catalog->code->image;
    uint64_t address = place_for_image(job, objects, image->size + image->data_size);
    uint64_t guest = address + image_symbol(image, "rt_guest");
    if (!map_private(tracee, address, image->size + image->data_size, PROT_READ | PROT_EXEC, error))
        return false;
    job->journal.anchor = (struct anchor){
        .magic = JOURNAL_MAGIC,
        .image = address,
        .image_size = image->size + image->data_size,
        .stranger = guest + offsetof(struct rt_guest, stranger),
        .lodgings = guest + offsetof(struct rt_guest, lodgings),
        .lodging_start = offsetof(struct rt_lodging, start),
        .lodging_next = offsetof(struct rt_lodging, next),
        .gate = offsetof(struct rt_root, gate),
        .tracer = job->installer->tracer,
    };
    g_autofree struct rt_guest *settings = g_aligned_alloc0(1, sizeof *settings, RT_PAGE);
    struct proc_stat stat;
    proc_stat(tracee->maps.tid, &stat);
    settings->heap = (uint8_t *)job->journal.heap;
    settings->control = (struct rt_control *)(job->journal.address + RT_PAGE);
    settings->heap_mapped = heap_size;
    list_fragile(&tracee->maps, &settings->fragile);
    settings->can_write_gs = can_write_context_register();
    memcpy(settings->landmarks, &stat.fields[STAT_ARGUMENTS_START], sizeof settings->landmarks);
    if (!save_anchor(job, error) ||
        !write_or_fail(tracee, address, image->bytes, image->size, error) ||
        !write_or_fail(tracee, guest, settings, offsetof(struct rt_guest, lodgings), error))
        return false;
    return (TRACEE_CALL(tracee, SYS_mprotect, address + image->size, image->data_size,
                        PROT_READ | PROT_WRITE) == 0 &&
            TRACEE_CALL(tracee, SYS_madvise, guest + offsetof(struct rt_guest, unforked),
                        sizeof(struct rt_unforked), MADV_WIPEONFORK) == 0) ||
           fail_errno(error, "cannot set up memory in process %d", tracee->pid);
}

static bool map_runtime(struct job *job, const loaded_object_list *objects, GError **error)
{
    struct tracee *tracee = job->tracee;
    const struct rt_control *control = job->installer->memory->control;
    uint64_t heap_size = RT_READ(control->heap_size),
             reserved = 2 * (uint64_t)RT_PAGE + control->heap_limit;
    uint64_t address = maps_find_remote(&tracee->maps, ENGINE_HUGE_PAGE + reserved);
    if (address)
        address =
            rt_round_up(address + 2 * (uint64_t)RT_PAGE, ENGINE_HUGE_PAGE) - 2 * (uint64_t)RT_PAGE;
    if (!map_private(tracee, address, RT_PAGE, PROT_READ | PROT_WRITE, error))
        return false;
    job->journal = (struct journal){.address = address, .heap = address + 2 * (uint64_t)RT_PAGE};
    job->journal.heap_end = job->journal.heap + heap_size;
    maps_note(&tracee->maps, address + RT_PAGE, reserved - RT_PAGE);
    if (!share_memory(tracee, job->installer->memory, address + RT_PAGE, heap_size,
                      address + RT_PAGE / 2, error) ||
        !map_image(job, objects, heap_size, error))
        return false;
    VEC_EACH (thread, &tracee->threads) {
        *context_register(&thread->registers) = job->journal.anchor.stranger;
        tracee_save(thread);
    }
    return true;
}

static bool is_traceable(const struct tracee *tracee, const loaded_object_list *objects,
                         GError **error)
{
    VEC_EACH (thread, &tracee->threads) {
        if (!is_64_bit(&thread->registers))
            return fail(error, "process %d runs 32-bit code; hottap traces only 64-bit programs",
                        tracee->pid);
        if (*context_register(&thread->registers))
            return fail(error, "process %d uses the GS register, which hottap needs for itself",
                        tracee->pid);
    }
    VEC_EACH (loaded, objects)
        if (loaded.problem)
            return fail(error, "cannot trace process %d: %s", tracee->pid, loaded.problem);
    return proc_status(tracee->pid, "Seccomp") != SECCOMP_MODE_STRICT ||
           fail(error,
                "process %d is in strict seccomp mode, which would kill it for hottap's system "
                "calls",
                tracee->pid);
}

/*
 * Registering waits for every CPU to pass through the scheduler, which takes milliseconds, so it is
 * done last, with all threads but one let go.
 */
static bool register_barriers(struct tracee *tracee, const struct installer *installer,
                              GError **error)
{
    bool reads_memory = installer->catalog->code->target_traits & BUILTIN_READS_MEMORY;
    tracee_keep_one(tracee);
    return ((!installer->needs_membarrier ||
             TRACEE_CALL(tracee, SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED) == 0) &&
            (!reads_memory || TRACEE_CALL(tracee, SYS_membarrier,
                                          MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0)) ||
           fail_errno(error, "cannot register process %d for membarrier()", tracee->pid);
}

bool install(struct tracee *tracee, const struct installer *installer, GError **error)
{
    struct job job = {tracee, installer, installer->catalog};
    struct journal earlier;
    if (journal_read(tracee, &earlier)) {
        if (earlier.heap_inode == installer->heap_inode)
            return true;
        if (journal_is_live(tracee, &earlier))
            return fail(error,
                        "process %d is already being traced by hottap, as process %d; end that "
                        "first, or put both scripts in one run",
                        tracee->pid, earlier.anchor.tracer);
        if (!journal_undo(tracee, &earlier, error))
            return false;
    }
    loaded_object_list objects = catalog_loaded(installer->catalog, &tracee->maps);
    if (!is_traceable(tracee, &objects, error))
        return false;
    if (map_runtime(&job, &objects, error) && patch_objects(&job, &objects, error) &&
        register_barriers(tracee, installer, error))
        return true;
    if (job.journal.address && tracee_stop_all(tracee, NULL)) {
        if (!maps_of_memfd(&tracee->maps, ENGINE_HEAP_NAME))
            job.journal.heap_end = job.journal.heap;
        journal_undo(tracee, &job.journal, NULL);
    }
    return false;
}

bool install_libraries(struct tracee *tracee, const struct installer *installer, GError **error)
{
    struct job job = {tracee, installer, installer->catalog};
    if (!journal_read(tracee, &job.journal) || job.journal.heap_inode != installer->heap_inode)
        return true;
    journal_drop_stale(tracee, &job.journal);
    loaded_object_list objects = catalog_loaded(installer->catalog, &tracee->maps);
    return patch_objects(&job, &objects, error);
}

bool uninstall(struct tracee *tracee, const struct installer *installer, GError **error)
{
    struct journal journal;
    return !journal_read(tracee, &journal) || journal.heap_inode != installer->heap_inode ||
           journal_undo(tracee, &journal, error);
}
