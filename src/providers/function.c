/* process.function: the entry of a function, by its ELF symbol. */
#include "providers/process.h"

#include <fnmatch.h>
#include <string.h>

/* A compiler names its copies `f.isra.0` and the like. A part split off from `f` is no call of it.
 */
static bool name_matches(const char *pattern, const char *name)
{
    const char *suffix = strchr(name, '.');
    if (strcmp(pattern, name) == 0 ||
        (suffix && (strstr(suffix, ".cold") || strstr(suffix, ".part."))))
        return strcmp(pattern, name) == 0;
    bool is_copy =
        suffix && (g_str_has_prefix(suffix, ".isra.") || g_str_has_prefix(suffix, ".constprop.") ||
                   g_str_has_prefix(suffix, ".lto_priv."));
    g_autofree char *original = is_copy ? g_strndup(name, (size_t)(suffix - name)) : NULL;
    return fnmatch(pattern, original ? original : name, 0) == 0;
}

static void search_object(struct process_search *search, struct object *object)
{
    struct arena *arena = search->resolver->arena;
    const char *pattern = search->close.wanted;
    const char *suffix = point_find(search->point, "call")       ? ".call"
                         : point_find(search->point, "exported") ? ".exported"
                                                                 : "";
    uint64_t last = 0;
    VEC_EACH (function, object_functions(object)) {
        if (function.address == last || !name_matches(pattern, function.name) ||
            (point_find(search->point, "exported") && !function.is_global))
            continue;
        if (function.is_indirect) {
            search->obstacle = arena_printf(
                arena,
                "'%s' in %s is an indirect function, whose symbol only chooses the code that runs",
                function.name, object->path);
            continue;
        }
        struct site *site =
            add_code_site(search, object, last = function.address,
                          arena_printf(arena, "function(\"%s\")%s", function.name, suffix));
        site->code.is_entry = true;
        site->code.from_wildcard = is_wildcard(pattern);
        site->texts[SITE_NAME] = function.name;
    }
    for (size_t i = 0; !search->sites->count && i < object->functions.count; i++)
        suggest(&search->close, object->functions.items[i].name);
}

static bool resolve(const struct resolver *resolver, const struct probe_point *point,
                    site_list *sites, GError **error)
{
    struct process_search search = {resolver, point, sites,
                                    .close.wanted = point_find(point, "function")->string};
    return search_process(&search, "function", search_object, error);
}

static struct expr *read_variable(const struct resolver *resolver, const struct site *site,
                                  const char *name, struct span span, GError **error)
{
    (void)resolver, (void)site, (void)span;
    fail(error,
         "'$%s' needs debug information, which hottap does not read; use long_arg(N) and its kin",
         name);
    return NULL;
}

const struct provider function_provider = {
    .patterns =
        (const char *const[]){PROCESS_PATTERNS("function(s)"), PROCESS_PATTERNS("function(s).call"),
                              PROCESS_PATTERNS("function(s).exported"), NULL},
    .resolve = resolve,
    .read_variable = read_variable,
};
