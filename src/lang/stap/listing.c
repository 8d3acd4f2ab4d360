/* -l and -L. */
#include "lang/stap/elaborate.h"

#include <string.h>

/* What the aliases on the way to a site set, and then what the site itself has. */
static GPtrArray *variables_at(struct elaboration *elaboration, const struct probe_syntax *probe,
                               const struct found_site *found)
{
    struct arena *arena = elaboration->arena;
    GPtrArray *variables = g_ptr_array_new();
    if (found->innermost) {
        routine_list handlers = {0};
        VEC_PUSH(arena, &handlers, translate_handler(elaboration, probe, found));
        translate_functions(elaboration);
        routine_list routines = with_callees(arena, &handlers);
        infer(elaboration, &routines);
        VEC_EACH (local, &handlers.items[0]->function.locals)
            if (type_in(&symbol_of(local)->value) && local->name[0] != '_')
                g_ptr_array_add(variables,
                                arena_printf(arena, "%s:%s", local->name,
                                             type_name(type_in(&symbol_of(local)->value))));
    }
    context_variable_list context = {0};
    if (found->site->provider->list_variables)
        found->site->provider->list_variables(elaboration->resolver, found->site, &context);
    VEC_EACH (variable, &context)
        g_ptr_array_add(variables, arena_printf(arena, "$%s:%s", variable.name, variable.type));
    return variables;
}

static void keep_common(GPtrArray *kept, GPtrArray *others)
{
    for (guint i = kept->len; i-- > 0;)
        if (!g_ptr_array_find_with_equal_func(others, kept->pdata[i], g_str_equal, NULL))
            g_ptr_array_remove_index(kept, i);
}

static int print_line(void *point, void *data, void *stream)
{
    const GPtrArray *variables = data;
    fputs(point, stream);
    for (guint i = 0; i < variables->len; i++)
        fprintf(stream, " %s", (const char *)variables->pdata[i]);
    return fputc('\n', stream) == EOF;
}

static int by_text(const void *a, const void *b, void *unused)
{
    (void)unused;
    return strcmp(a, b);
}

bool stap_list(const char *points, bool with_variables, const struct stap_options *options,
               const struct resolver *resolver, FILE *stream)
{
    struct arena *arena = resolver->arena;
    const char *text = arena_printf(arena, "probe %s {}", points);
    struct stap_script *script = stap_parse(
        arena, resolver->diag, source_new(arena, "<input>", text, strlen(text), false), options);
    if (!script)
        return false;
    library_load_system_files(script);
    struct diagnostics quiet = {0};
    script->diag = &quiet;
    struct elaboration *elaboration = elaboration_new(script, resolver);
    const struct probe_syntax *probe = script->used_files.items[0]->probes.items[0];
    found_site_list sites = find_sites(script, resolver, probe);

    g_autoptr(GTree) lines =
        g_tree_new_full(by_text, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    VEC_EACH (found, &sites) {
        g_autoptr(GPtrArray) variables =
            with_variables ? variables_at(elaboration, probe, &found) : g_ptr_array_new();
        GPtrArray *earlier = g_tree_lookup(lines, found.site->texts[SITE_WRITTEN]);
        if (earlier)
            keep_common(earlier, variables);
        else
            g_tree_insert(lines, (char *)found.site->texts[SITE_WRITTEN],
                          g_steal_pointer(&variables));
    }
    g_tree_foreach(lines, print_line, stream);
    diag_clear(&quiet);
    return sites.count;
}
