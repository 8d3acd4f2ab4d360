#include "lang/stap/library.h"

#include "lang/stap/preprocess.h"
#include "util/embedded.h"

#include <fts.h>
#include <string.h>
#include <sys/stat.h>

extern const struct embedded_file standard_library[];

typedef VEC(void *) list;

static void index_under(struct stap_script *script, GHashTable *table, const char *name, void *item)
{
    list *items = g_hash_table_lookup(table, name);
    if (!items)
        g_hash_table_insert(table, (char *)name, items = arena_alloc(script->arena, sizeof *items));
    VEC_PUSH(script->arena, items, item);
}

static void index_file(struct stap_script *script, struct file *file)
{
    VEC_EACH (function, &file->functions)
        index_under(script, script->functions, function->result.name, function);
    VEC_EACH (alias, &file->aliases)
        index_under(script, script->aliases, point_pattern(script->arena, &alias->name), alias);
    VEC_EACH (global, &file->globals) {
        const struct global_syntax *earlier = library_global(script, file, global->name);
        if (file->origin == FROM_SCRIPT && earlier && earlier->file->origin == FROM_SCRIPT) {
            diag_error(script->diag, global->span, "redefined", "'%s' is declared twice",
                       global->name);
            diag_note(script->diag, earlier->span, "it was first declared here");
        } else {
            index_under(script, script->globals, global->name, global);
        }
    }
}

static const struct macro *find_shared_macro(void *data, const char *name)
{
    struct stap_script *script = data;
    const struct macro *macro = g_hash_table_lookup(script->macros, name);
    if (macro || stap_is_operator(name) || !library_load_system_files(script))
        return macro;
    return g_hash_table_lookup(script->macros, name);
}

static void share_macro(void *name, void *macro, void *shared)
{
    if (!g_hash_table_contains(shared, name))
        g_hash_table_insert(shared, name, macro);
}

static struct file *add_file(struct stap_script *script, const struct source *source,
                             enum origin origin)
{
    struct file *file = ARENA_NEW(script->arena, struct file, .source = source, .origin = origin);
    g_autofree char *errors = NULL;
    size_t size = 0;
    bool holds_errors_back = origin == FROM_INCLUDE_FOLDER || origin == FROM_SYSTEM_FOLDER;
    struct diagnostics held = {.stream = holds_errors_back ? open_memstream(&errors, &size) : NULL,
                               .hide_warnings = true};
    g_autoptr(GHashTable) macros = g_hash_table_new(g_str_hash, g_str_equal);
    struct preprocessor preprocessor = {
        .arena = script->arena,
        .diag = holds_errors_back ? &held : script->diag,
        .options = script->options,
        .macros = macros,
        .find_shared_macro = find_shared_macro,
        .data = script,
    };
    if (preprocess(&preprocessor, source, &file->tokens))
        parse_file(script->arena, preprocessor.diag, file);
    g_autoptr(GList) names = g_hash_table_get_keys(macros);
    for (const GList *name = names; name; name = name->next)
        VEC_PUSH(script->arena, &file->macro_names,
                 arena_printf(script->arena, "@%s", (char *)name->data));
    if (g_str_has_suffix(source->name, ".stpm"))
        g_hash_table_foreach(macros, share_macro, script->macros);
    if (holds_errors_back) {
        fclose(held.stream);
        file->errors = held.errors ? arena_strdup(script->arena, g_strchomp(errors)) : NULL;
        diag_clear(&held);
    }
    index_file(script, file);
    VEC_PUSH(script->arena, &script->files, file);
    if (origin == FROM_SCRIPT)
        library_use(script, file);
    return file;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void add_folder(struct stap_script *script, const char *folder, const char *suffix,
                       enum origin origin)
{
    static const char *const foreign[] = {
        "arm",       "arm64", "bpf",     "dyninst", "i386", "ia64",
        "loongarch", "mips",  "powerpc", "riscv",   "s390", NULL,
    };
    FTS *walk = fts_open((char *[]){(char *)folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        g_autofree char *text = NULL;
        gsize length = 0;
        if (entry->fts_level && g_strv_contains(foreign, entry->fts_name))
            fts_set(walk, entry, FTS_SKIP);
        if (entry->fts_info != FTS_F || !g_str_has_suffix(entry->fts_name, suffix) ||
            entry->fts_statp->st_size > STAP_LARGEST_SCRIPT ||
            !g_file_get_contents(entry->fts_path, &text, &length, NULL))
            continue;
        /* The script itself may lie in a folder that it includes. */
        if (!script->main_text || strcmp(text, script->main_text) != 0)
            add_file(script,
                     source_new(script->arena, entry->fts_path,
                                arena_strndup(script->arena, text, length), length, false),
                     origin);
    }
    if (walk)
        fts_close(walk);
}

bool library_load_system_files(struct stap_script *script)
{
    if (script->has_system_files || !script->options->system_folder)
        return false;
    script->has_system_files = true;
    add_folder(script, script->options->system_folder, ".stpm", FROM_SYSTEM_FOLDER);
    add_folder(script, script->options->system_folder, ".stp", FROM_SYSTEM_FOLDER);
    return true;
}

static struct file *add_text(struct stap_script *script, const char *name, const char *text,
                             bool is_library, enum origin origin)
{
    return add_file(script,
                    source_new(script->arena, name, arena_strdup(script->arena, text), strlen(text),
                               is_library),
                    origin);
}

struct file *library_add_text(struct stap_script *script, const char *name, const char *text)
{
    return add_text(script, name, text, true, FROM_SCRIPT);
}

static void add_argv(struct stap_script *script)
{
    g_autoptr(GString) text = g_string_new(
        "global argc = $#, argv probe begin(-9223372036854775808) { argv[0] = \"\" delete argv");
    for (size_t i = 0; script->options->arguments && script->options->arguments[i]; i++)
        g_string_append_printf(text, "; argv[%zu] = \"\" . @%zu", i + 1, i + 1);
    add_text(script, "argv.stp", g_string_append(text, " }")->str, true, FROM_STANDARD_LIBRARY);
}

/* What the library cannot find out from inside a handler. */
static void add_host_facts(struct stap_script *script)
{
    struct tm now;
    struct timespec tick;
    localtime_r(&(time_t){time(NULL)}, &now);
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    const char *text =
        arena_printf(script->arena,
                     "function __zone_offset:long () { return %ld } "
                     "function __zone_name:string () { return %s } "
                     "function __tick_ns:long () { return %ld }",
                     -now.tm_gmtoff, quote_string(script->arena, now.tm_zone), tick.tv_nsec);
    add_text(script, "host.stp", text, true, FROM_STANDARD_LIBRARY);
}

/* Macros come first, since any file may use them. */
static void add_libraries(struct stap_script *script)
{
    const char *const *folders = script->options->include_folders;
    for (const char *const *suffix = (const char *[]){".stpm", ".stp", NULL}; *suffix; suffix++) {
        for (const struct embedded_file *file = standard_library; file->name; file++)
            if (g_str_has_suffix(file->name, *suffix))
                add_file(script,
                         source_new(script->arena, file->name, file->bytes, file->size, true),
                         FROM_STANDARD_LIBRARY);
        for (size_t i = 0; folders && folders[i]; i++)
            add_folder(script, folders[i], *suffix, FROM_INCLUDE_FOLDER);
    }
    add_argv(script);
    add_host_facts(script);
}

struct stap_script *stap_parse(struct arena *arena, struct diagnostics *diag,
                               const struct source *source, const struct stap_options *options)
{
    struct stap_script *script =
        ARENA_NEW(arena, struct stap_script, arena, diag, options, .main_text = source->text);
    for (GHashTable **const *table = (GHashTable * *[]){&script->macros, &script->functions,
                                                        &script->globals, &script->aliases, NULL};
         *table; table++)
        **table = arena_table(arena, g_str_hash, g_str_equal);
    add_libraries(script);
    add_file(script, source, FROM_SCRIPT);
    for (size_t i = 0; options->extra_scripts && options->extra_scripts[i]; i++)
        add_text(script, "<-E>", options->extra_scripts[i], false, FROM_SCRIPT);
    return diag->errors ? NULL : script;
}

void stap_print(const struct stap_script *script, FILE *stream)
{
    VEC_EACH (file, &script->used_files) {
        int depth = 0;
        for (const struct token *token = file->tokens.items; token->kind != TOKEN_END; token++) {
            const struct token *last = token > file->tokens.items ? token - 1 : NULL;
            depth -= token_is(token, "}");
            if (last && (last->span.source != token->span.source ||
                         span_line(last->span) != span_line(token->span)))
                fprintf(stream, "\n%*s", 2 * MIN(depth, MOST_POINT_PARTS), "");
            else if (last && !(token->is_glued &&
                               last->span.offset + last->span.length == token->span.offset))
                fputc(' ', stream);
            fputs(token->kind == TOKEN_STRING ? quote_string(script->arena, token->text)
                                              : token->text,
                  stream);
            depth += token_is(token, "{");
        }
        fputc('\n', stream);
    }
}

void library_use(struct stap_script *script, struct file *file)
{
    if (file->is_used)
        return;
    file->is_used = true;
    VEC_PUSH(script->arena, &script->used_files, file);
    if (file->errors)
        diag_error(script->diag, (struct span){0}, "bad-tapset",
                   "the script uses %s, which does not compile:\n%s", file->source->name,
                   file->errors);
}

/* The standard library is closed: it sees only itself, and so means the same in every script. */
static bool can_see(const struct file *from, const struct file *file, bool is_private)
{
    if (from == file ||
        (from->origin == FROM_SCRIPT && from->source->is_library && file->origin == FROM_SCRIPT))
        return true;
    return !is_private &&
           (from->origin != FROM_STANDARD_LIBRARY || file->origin == FROM_STANDARD_LIBRARY);
}

static int by_priority(const void *a, const void *b, void *unused)
{
    (void)unused;
    const struct function_syntax *first = *(void *const *)a, *second = *(void *const *)b;
    if (first->is_embedded_c != second->is_embedded_c)
        return first->is_embedded_c ? 1 : -1;
    if (first->priority != second->priority)
        return first->priority < second->priority ? -1 : 1;
    return (int)first->file->origin - (int)second->file->origin;
}

overload_list library_functions(struct stap_script *script, const struct file *from,
                                const char *name)
{
    if (!g_hash_table_contains(script->functions, name))
        library_load_system_files(script);
    const overload_list *all = g_hash_table_lookup(script->functions, name);
    overload_list visible = {0};
    for (size_t i = 0; all && i < all->count; i++)
        if (can_see(from, all->items[i]->file, all->items[i]->is_private))
            VEC_PUSH(script->arena, &visible, all->items[i]);
    g_qsort_with_data(visible.items, (int)visible.count, sizeof *visible.items, by_priority, NULL);
    return visible;
}

struct global_syntax *library_global(const struct stap_script *script, const struct file *from,
                                     const char *name)
{
    const VEC(struct global_syntax *) *all = g_hash_table_lookup(script->globals, name);
    struct global_syntax *best = NULL;
    for (size_t i = 0; all && i < all->count; i++) {
        struct global_syntax *global = all->items[i];
        enum origin origin = global->file->origin;
        if (global->file == from)
            return global;
        /* The system's tapsets and the script do not capture each other's locals by accident. */
        bool related = origin == FROM_SYSTEM_FOLDER
                           ? from->origin == origin || global->file->is_used
                           : origin != FROM_SCRIPT || from->origin != FROM_SYSTEM_FOLDER;
        if (related && can_see(from, global->file, global->is_private) &&
            (!best || origin < best->file->origin))
            best = global;
    }
    return best;
}

void library_suggest(GHashTable *table, struct suggestions *suggestions)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table);
    for (void *name; g_hash_table_iter_next(&iterator, &name, NULL);)
        if (!g_str_has_prefix(name, "_") || g_str_has_prefix(suggestions->wanted, "_"))
            suggest(suggestions, name);
}

void library_blame(const struct stap_script *script, const char *name)
{
    VEC_EACH (file, &script->files) {
        if (file->errors && strstr(file->source->text, name)) {
            diag_note(script->diag, (struct span){0}, "%s mentions it, but does not compile:\n%s",
                      file->source->name, file->errors);
            return;
        }
    }
}
