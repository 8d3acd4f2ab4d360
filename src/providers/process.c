#include "providers/process.h"

#include "process/targets.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

bool is_wildcard(const char *pattern)
{
    return strpbrk(pattern, "*?[");
}

struct site *add_code_site(struct process_search *search, struct object *object, uint64_t address,
                           const char *tail)
{
    struct arena *arena = search->resolver->arena;
    struct site *site = ARENA_NEW(
        arena, struct site, .place = PLACE_TARGET, .trigger = TRIGGER_CODE,
        .code = {.object = object,
                 .address = address,
                 .pid = (int32_t)search->point->parts.items[0].number},
        .texts = {[SITE_POINT] = arena_printf(arena, "process(\"%s\").%s", object->path, tail)});
    VEC_PUSH(arena, search->sites, site);
    return site;
}

/* A script stands for its interpreter. */
static char *program_behind(const char *path)
{
    char line[256] = "";
    FILE *file = fopen(path, "re");
    bool is_script = file && fgets(line, sizeof line, file) && g_str_has_prefix(line, "#!");
    if (file)
        fclose(file);
    g_auto(GStrv) words = NULL;
    if (!is_script || !g_shell_parse_argv(line + 2, NULL, &words, NULL))
        return realpath(path, NULL);
    g_autofree char *interpreter =
        g_find_program_in_path(words[g_str_has_suffix(words[0], "/env") && words[1]]);
    return interpreter ? realpath(interpreter, NULL) : NULL;
}

static bool is_named(const struct object *object, const char *pattern, bool is_library)
{
    const char *name = strchr(pattern, '/') ? object->path : strrchr(object->path, '/') + 1;
    /* A library is loaded by its soname, which the name of its file carries on from. */
    return fnmatch(pattern, name, 0) == 0 ||
           (is_library && g_str_has_prefix(name, pattern) && strchr(".-", name[strlen(pattern)]));
}

/* What the targets have loaded comes first: it may be in a container, or since replaced on disk. */
static bool find_named(const struct resolver *resolver, const loaded_object_list *loaded,
                       const char *pattern, loaded_object_list *objects, GError **error)
{
    VEC_EACH (each, loaded)
        if (is_named(each.object, pattern, !each.is_executable))
            add_object_once(resolver->arena, objects,
                            (struct loaded_object){each.object, .is_executable = true});
    if (objects->count && !is_wildcard(pattern))
        return true;
    g_autofree char *in_path = strchr(pattern, '/') ? NULL : g_find_program_in_path(pattern);
    g_autofree char *literal = g_file_test(pattern, G_FILE_TEST_EXISTS) && !in_path
                                   ? g_strdup(pattern)
                                   : g_steal_pointer(&in_path);
    g_autoptr(GError) failure = NULL;
    glob_t paths = {0};
    if (!literal)
        glob(pattern, 0, NULL, &paths);
    for (size_t i = 0; i < (literal ? 1 : paths.gl_pathc); i++) {
        g_autofree char *path = program_behind(literal ? literal : paths.gl_pathv[i]);
        struct object *object =
            path ? targets_open_object(resolver->targets, path, failure ? NULL : &failure) : NULL;
        if (object)
            add_object_once(resolver->arena, objects,
                            (struct loaded_object){object, .is_executable = true});
    }
    globfree(&paths);
    return objects->count ||
           (failure ? fail(error, "%s", failure->message)
                    : fail(error, "there is no program or library '%s'", pattern));
}

static const char *names_of(struct arena *arena, const loaded_object_list *objects)
{
    const char *first = objects->items[0].object->path;
    VEC_EACH (each, objects) {
        if (each.is_executable) {
            first = each.object->path;
            break;
        }
    }
    return objects->count == 1
               ? first
               : arena_printf(arena, "%s or %zu other files", first, objects->count - 1);
}

bool search_process(struct process_search *search, const char *what,
                    void (*search_object)(struct process_search *search, struct object *object),
                    GError **error)
{
    const struct resolver *resolver = search->resolver;
    const struct point_part *process = &search->point->parts.items[0],
                            *library = point_find(search->point, "library");
    const char *name = library                            ? library->string
                       : process->kind == ARGUMENT_STRING ? process->string
                                                          : NULL;
    if (process->kind == ARGUMENT_NUMBER && (process->number < 1 || process->number > INT32_MAX))
        return fail(error, "that is no process's id");
    loaded_object_list loaded = {0}, named = {0};
    if (!targets_objects(resolver->targets, (pid_t)process->number, &loaded, error) ||
        (name && !find_named(resolver, &loaded, name, &named, error)))
        return false;
    const loaded_object_list *objects = name ? &named : &loaded;
    if (!objects->count)
        return fail(
            error,
            "this needs a process: give -x PID for one that is running, or -c COMMAND to start it");

    for (int pass = 0; pass < 2 && !search->sites->count; pass++) {
        VEC_EACH (each, objects)
            if (each.is_executable == (pass == 0))
                search_object(search, each.object);
    }
    if (search->sites->count || search->obstacle)
        return search->sites->count || fail(error, "%s", search->obstacle);
    const char *suggestion = suggestions_text(resolver->arena, &search->close);
    const char *program = objects->count == 1 ? arena_printf(resolver->arena, "process(\"%s\")",
                                                             objects->items[0].object->path)
                                              : "process";
    return fail(error, "there is no %s '%s' in %s%s", what, search->close.wanted,
                names_of(resolver->arena, objects),
                *suggestion ? suggestion
                            : arena_printf(resolver->arena,
                                           "; to list those that there are, use -l '%s.%s(\"*\")'",
                                           program, what));
}
