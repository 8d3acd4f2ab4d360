#include "lang/stap/points.h"

#include <string.h>

enum {
    DEEPEST_ALIAS = 100,
    MOST_STEPS = 500 * 1000,
};

struct search {
    struct stap_script *script;
    const struct resolver *resolver;
    found_site_list found;
    const char *written; /* the outermost point, with its wildcards filled in */
    unsigned depth;
    size_t steps;

    /* Why the first point without a site had none. */
    const char *reason, *unknown_name;
    struct span reason_span;
    bool gave_up;
};

static bool find_in_list(struct search *search, const struct probe_syntax *probe,
                         const struct link *outer, const struct probe_point *extended,
                         size_t skipped);

static bool explain(struct search *search, struct span span, const char *reason)
{
    if (!search->reason) {
        search->reason = reason;
        search->reason_span = span;
    }
    return false;
}

/* `*` stays within a part's name, and `**` spans parts. Neither spans an argument. */
static bool glob_matches(const char *glob, const char *text)
{
    size_t length = strlen(text);
    g_autofree bool *reached = g_new0(bool, length + 1);
    reached[0] = true;
    while (*glob) {
        size_t stars = strspn(glob, "*");
        for (size_t i = 0; stars && i < length; i++)
            reached[i + 1] |= reached[i] && !strchr(stars > 1 ? "()" : "().", text[i]);
        for (size_t i = length + 1; !stars && i-- > 0;)
            reached[i] = i && reached[i - 1] && text[i - 1] == *glob;
        glob += MAX(stars, 1);
    }
    return reached[length];
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

typedef VEC(const char *) name_list;

static const struct provider *provider_of(const char *pattern)
{
    for (const struct provider *const *provider = providers; *provider; provider++)
        if (g_strv_contains((*provider)->patterns, pattern))
            return *provider;
    return NULL;
}

static name_list all_patterns(const struct search *search)
{
    struct arena *arena = search->script->arena;
    name_list all = {0};
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, search->script->aliases);
    for (void *name; g_hash_table_iter_next(&iterator, &name, NULL);)
        if (!provider_of(name))
            VEC_PUSH(arena, &all, name);
    for (const struct provider *const *provider = providers; *provider; provider++)
        for (const char *const *pattern = (*provider)->patterns; *pattern; pattern++)
            VEC_PUSH(arena, &all, *pattern);
    if (all.count)
        qsort(all.items, all.count, sizeof *all.items, by_text);
    return all;
}

static name_list matching_patterns(struct search *search, const char *glob, bool aliases_only)
{
    name_list matches = {0};
    if (!strchr(glob, '*')) {
        if (g_hash_table_contains(search->script->aliases, glob) ||
            (!aliases_only && provider_of(glob)))
            VEC_PUSH(search->script->arena, &matches, glob);
        return matches;
    }
    name_list all = all_patterns(search);
    search->steps += all.count / 8;
    VEC_EACH (pattern, &all)
        if (glob_matches(glob, pattern) &&
            (!aliases_only || g_hash_table_contains(search->script->aliases, pattern)))
            VEC_PUSH(search->script->arena, &matches, pattern);
    return matches;
}

/* The names of `pattern`, with the arguments of `point`. */
static struct probe_point fill_in(struct arena *arena, const char *pattern,
                                  const struct probe_point *point)
{
    struct probe_point filled = {.span = point->span};
    g_auto(GStrv) names = g_strsplit(pattern, ".", 0);
    const struct point_part *given = point->parts.items;
    for (char **name = names; *name; name++) {
        struct point_part part = {0};
        while (strchr(*name, '(') && part.kind == ARGUMENT_NONE)
            part = *given++;
        part.name = arena_strndup(arena, *name, strcspn(*name, "("));
        VEC_PUSH(arena, &filled.parts, part);
    }
    return filled;
}

static bool ask_provider(struct search *search, const struct provider *provider,
                         const struct probe_point *point, const struct link *link)
{
    struct arena *arena = search->script->arena;
    g_autoptr(GError) error = NULL;
    site_list sites = {0};
    if (!provider->resolve(search->resolver, point, &sites, &error))
        return explain(search, point->span, arena_strdup(arena, error->message));
    VEC_EACH (site, &sites) {
        site->provider = provider;
        site->texts[SITE_WRITTEN] = search->depth ? search->written : site->texts[SITE_POINT];
        VEC_PUSH(arena, &search->found, (struct found_site){site, link});
    }
    return true;
}

static bool is_on_the_way(const struct link *link, const struct probe_syntax *alias)
{
    while (link && link->alias != alias)
        link = link->outer;
    return link;
}

/* The first `length` parts of `point` match `pattern`, and the rest go on to what that leads to. */
static bool follow_pattern(struct search *search, const char *pattern,
                           const struct probe_point *point, size_t length, const struct link *link)
{
    struct arena *arena = search->script->arena;
    struct probe_point filled = fill_in(arena, pattern, point);
    struct probe_point whole = point_join(arena, &filled, point, length);
    if (!search->depth)
        search->written = point_text(arena, &whole);
    const struct provider *provider = length == point->parts.count ? provider_of(pattern) : NULL;
    bool found = provider && ask_provider(search, provider, &filled, link);

    const alias_list *aliases = g_hash_table_lookup(search->script->aliases, pattern);
    for (size_t i = 0; aliases && i < aliases->count; i++) {
        const struct probe_syntax *alias = aliases->items[i];
        if (is_on_the_way(link, alias) || search->depth >= DEEPEST_ALIAS) {
            explain(search, point->span,
                    arena_printf(arena,
                                 "the alias '%s' leads to itself, or through more than %d others",
                                 pattern, DEEPEST_ALIAS));
            continue;
        }
        search->depth++;
        found |= find_in_list(search, alias,
                              ARENA_NEW(arena, struct link, link, alias->file, NULL, alias), point,
                              length);
        search->depth--;
    }
    return found;
}

static bool report_unknown(struct search *search, const struct probe_point *point)
{
    struct arena *arena = search->script->arena;
    if (search->reason)
        return false;
    struct suggestions close = {.wanted = point_pattern(arena, point)};
    name_list all = all_patterns(search);
    search->steps += all.count / 8;
    VEC_EACH (pattern, &all)
        suggest(&close, pattern);
    search->unknown_name = point->parts.items[point->parts.count - 1].name;
    return explain(search, point->span,
                   arena_printf(arena, "there is no probe point '%s'%s", point_text(arena, point),
                                why_unsupported(close.wanted) ? why_unsupported(close.wanted)
                                                              : suggestions_text(arena, &close)));
}

static bool find_point(struct search *search, const struct probe_point *point,
                       const struct link *link)
{
    search->gave_up |= ++search->steps > MOST_STEPS;
    bool matched = false, found = false;
    for (struct probe_point head = *point; head.parts.count && !matched && !search->gave_up;
         head.parts.count--) {
        name_list patterns = matching_patterns(search, point_pattern(search->script->arena, &head),
                                               head.parts.count < point->parts.count);
        VEC_EACH (pattern, &patterns)
            found |= follow_pattern(search, pattern, point, head.parts.count, link);
        matched = patterns.count;
    }
    if (matched || search->gave_up)
        return found;
    return library_load_system_files(search->script) ? find_point(search, point, link)
                                                     : report_unknown(search, point);
}

static void report_failure(struct search *search, const struct probe_point *point)
{
    struct diagnostics *diag = search->script->diag;
    diag_error(diag, point->span, "no-match", "%s",
               search->reason ? search->reason : "this matches nothing");
    if (search->reason && (search->reason_span.source != point->span.source ||
                           search->reason_span.offset != point->span.offset))
        diag_note(diag, search->reason_span, "it is an alias for this");
    if (search->unknown_name)
        library_blame(search->script, search->unknown_name);
}

/* Each point is extended by the parts of `extended` after the first `skipped`. */
static bool find_in_list(struct search *search, const struct probe_syntax *probe,
                         const struct link *outer, const struct probe_point *extended,
                         size_t skipped)
{
    struct arena *arena = search->script->arena;
    size_t before = search->found.count;
    VEC_EACH (written, &probe->points) {
        const struct link *link =
            written.condition
                ? ARENA_NEW(arena, struct link, outer, probe->file, written.condition, NULL)
                : outer;
        struct probe_point point = point_join(arena, &written.point, extended, skipped);
        size_t first = search->found.count;
        if (!search->depth)
            search->reason = search->unknown_name = NULL;
        bool found = find_point(search, &point, link);
        for (size_t i = first; i < search->found.count; i++)
            search->found.items[i].site->span = written.point.span;
        if ((found && written.is_sufficient) || search->gave_up)
            break;
        if (found || written.is_optional)
            continue;
        if (search->depth) {
            search->found.count = before;
            break;
        }
        report_failure(search, &point);
    }
    return search->found.count > before;
}

found_site_list find_sites(struct stap_script *script, const struct resolver *resolver,
                           const struct probe_syntax *probe)
{
    struct search search = {.script = script, .resolver = resolver};
    find_in_list(&search, probe, NULL, &(struct probe_point){0}, 0);
    if (!search.gave_up)
        return search.found;
    diag_error(script->diag, probe->span, "too-large",
               "these aliases lead to more than %d probe points", MOST_STEPS);
    return (found_site_list){0};
}
