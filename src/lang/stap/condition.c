/* The conditions of `%( ... %? ... %)`. */
#include "lang/stap/preprocess.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/utsname.h>
#include <zlib.h>

enum comparison {
    BY_BYTES,
    BY_VERSION,
    BY_GLOB,
    BY_NUMBER,
};

struct operand {
    enum comparison comparison;
    const char *text;
    int64_t number;
};

struct reader {
    const struct preprocessor *preprocessor;
    struct token_range range;
};

static const char *kernel_option(struct arena *arena, const char *name, const char *release)
{
    gzFile file = gzopen(arena_printf(arena, "/boot/config-%s", release), "re");
    if (!file && !(file = gzopen("/proc/config.gz", "re")))
        return "";
    const char *value = "";
    size_t length = strlen(name);
    for (char line[BUFSIZ]; !*value && gzgets(file, line, sizeof line);)
        if (strncmp(line, name, length) == 0 && line[length] == '=')
            value = arena_strdup(arena, g_strchomp(line + length + 1));
    gzclose(file);
    return value;
}

static bool look_up(const struct preprocessor *preprocessor, const char *name,
                    struct operand *operand)
{
    struct arena *arena = preprocessor->arena;
    const struct stap_options *options = preprocessor->options;
    struct utsname system;
    uname(&system);
    const struct {
        const char *name;
        struct operand value;
    } facts[] = {
        {"kernel_v",
         {BY_VERSION, arena_strndup(arena, system.release, strcspn(system.release, "-")), 0}},
        {"kernel_vr", {BY_VERSION, arena_strdup(arena, system.release), 0}},
        {"systemtap_v",
         {BY_VERSION, options->compatible ? options->compatible : STAP_LANGUAGE_LEVEL, 0}},
        {"arch", {BY_GLOB, arena_strdup(arena, system.machine), 0}},
        {"runtime", {BY_GLOB, options->runtime ? options->runtime : "kernel", 0}},
        {"systemtap_privilege", {BY_GLOB, "stapdev", 0}},
        {"guru_mode", {BY_NUMBER, NULL, options->guru}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(facts); i++) {
        if (strcmp(facts[i].name, name) == 0) {
            *operand = facts[i].value;
            return true;
        }
    }
    if (!g_str_has_prefix(name, "CONFIG_"))
        return false;
    const char *value = kernel_option(arena, name, system.release);
    *operand = (struct operand){BY_GLOB, value, g_ascii_strtoll(value, NULL, 0)};
    return true;
}

static bool read_operand(struct reader *reader, struct operand *operand)
{
    bool negative = skip_if(&reader->range, "-");
    if (reader->range.next == reader->range.end)
        return false;
    const struct token *token = reader->range.next++;
    if (token->kind == TOKEN_NUMBER)
        *operand = (struct operand){
            BY_NUMBER, NULL,
            (int64_t)(negative ? -(uint64_t)token->number : (uint64_t)token->number)};
    else if (token->kind == TOKEN_STRING && !negative)
        *operand = (struct operand){BY_BYTES, token->text, 0};
    else
        return token->kind == TOKEN_WORD && !negative &&
               look_up(reader->preprocessor, token->text, operand);
    return true;
}

/* Gives false if the two cannot be compared. */
static bool compare(struct operand left, struct operand right, bool for_equality, int *order)
{
    if (right.comparison == BY_NUMBER) {
        *order = (left.number > right.number) - (left.number < right.number);
        return left.comparison == BY_NUMBER || left.comparison == BY_GLOB;
    }
    if (left.comparison == BY_NUMBER)
        return false;
    /* Two of the kernel's options. */
    if (left.comparison == BY_GLOB && right.comparison == BY_GLOB && !for_equality)
        return compare(left, (struct operand){BY_NUMBER, NULL, right.number}, false, order);
    bool has_wildcard = strpbrk(right.text, "*?[");
    if (left.comparison == BY_GLOB || (left.comparison == BY_VERSION && has_wildcard)) {
        *order = fnmatch(right.text, left.text, 0);
        return for_equality;
    }
    *order = left.comparison == BY_VERSION ? strverscmp(left.text, right.text)
                                           : strcmp(left.text, right.text);
    return true;
}

static bool read_comparison(struct reader *reader, bool *holds)
{
    static const struct {
        const char *text;
        bool less, equal, greater;
    } operators[] = {
        {"==", false, true, false}, {"!=", true, false, true}, {"<", true, false, false},
        {"<=", true, true, false},  {">", false, false, true}, {">=", false, true, true},
    };
    struct operand left, right;
    if (!read_operand(reader, &left))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(operators); i++) {
        int order = 0;
        if (!skip_if(&reader->range, operators[i].text))
            continue;
        if (!read_operand(reader, &right) ||
            !compare(left, right, operators[i].less == operators[i].greater, &order))
            return false;
        *holds = order < 0   ? operators[i].less
                 : order > 0 ? operators[i].greater
                             : operators[i].equal;
        return true;
    }
    return false;
}

/* comparison ((&& | ||) comparison)* */
bool evaluate_condition(const struct preprocessor *preprocessor, const token_list *tokens,
                        struct span where, bool *holds)
{
    struct reader reader = {preprocessor,
                            {tokens->items, tokens->count ? tokens->items + tokens->count : NULL}};
    bool any = false, all = true;
    for (bool one = false; read_comparison(&reader, &one);) {
        all &= one;
        if (skip_if(&reader.range, "&&"))
            continue;
        any |= all;
        all = true;
        if (reader.range.next == reader.range.end) {
            *holds = any;
            return true;
        }
        if (!skip_if(&reader.range, "||"))
            break;
    }
    diag_error(preprocessor->diag,
               reader.range.next > tokens->items ? reader.range.next[-1].span : where,
               "bad-conditional",
               "a condition compares two numbers or two strings, or one of kernel_v, kernel_vr, "
               "systemtap_v, arch, runtime and CONFIG_* with a string");
    return false;
}
