/* Until the end, a jump's targets are relative to it, so that code can be moved and copied. */
#include "lang/regex.h"

#include "runtime/regex.h"

#include <ctype.h>
#include <string.h>

enum {
    MOST_STEPS = 2000,
    MOST_SETS = 1000,
    DEEPEST_GROUP = 100,
    SET_SIZE = 32,
    UNBOUNDED = -1,
};

struct compiler {
    const char *next;
    GArray *steps;
    GByteArray *sets;
    unsigned groups, depth;
    bool with_groups;
    GError **error;
};

static bool compile_alternatives(struct compiler *compiler);

static void insert(struct compiler *compiler, guint at, enum rt_regex_op op, int x, int y)
{
    struct rt_regex_step step = {(uint16_t)op, (uint16_t)x, (uint16_t)y};
    g_array_insert_val(compiler->steps, at, step);
}

static void append(struct compiler *compiler, enum rt_regex_op op, int x, int y)
{
    insert(compiler, compiler->steps->len, op, x, y);
}

static void append_set(struct compiler *compiler, const bool members[UINT8_MAX + 1], bool negated)
{
    uint8_t set[SET_SIZE] = {0};
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++)
        set[byte / 8] |= (uint8_t)((members[byte] != negated) << byte % 8);
    append(compiler, RT_REGEX_SET, (int)compiler->sets->len, 0);
    g_byte_array_append(compiler->sets, set, sizeof set);
}

/* [:name:] */
static bool add_class(struct compiler *compiler, bool *members)
{
    static const struct {
        const char *name;
        int (*has)(int);
    } classes[] = {
        {"[:alnum:]", isalnum}, {"[:alpha:]", isalpha}, {"[:blank:]", isblank},
        {"[:cntrl:]", iscntrl}, {"[:digit:]", isdigit}, {"[:graph:]", isgraph},
        {"[:lower:]", islower}, {"[:print:]", isprint}, {"[:punct:]", ispunct},
        {"[:space:]", isspace}, {"[:upper:]", isupper}, {"[:xdigit:]", isxdigit},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(classes); i++) {
        if (!g_str_has_prefix(compiler->next, classes[i].name))
            continue;
        for (int byte = 0; byte <= INT8_MAX; byte++)
            members[byte] |= classes[i].has(byte) != 0;
        compiler->next += strlen(classes[i].name);
        return true;
    }
    return fail(compiler->error, "it names an unknown character class");
}

/* After the opening bracket: ^? (class | byte (- byte)?)+ ] */
static bool compile_brackets(struct compiler *compiler)
{
    bool members[UINT8_MAX + 1] = {0};
    bool negated = *compiler->next == '^';
    compiler->next += negated;
    do {
        const uint8_t *at = (const uint8_t *)compiler->next;
        if (!at[0])
            return fail(compiler->error, "a '[' is not closed");
        if (at[0] == '[' && at[1] == ':') {
            if (!add_class(compiler, members))
                return false;
            continue;
        }
        size_t length = at[1] == '-' && at[2] && at[2] != ']' ? 3 : 1;
        if (at[length - 1] < at[0])
            return fail(compiler->error, "the range '%.3s' runs backwards", compiler->next);
        memset(members + at[0], true, at[length - 1] - at[0] + 1U);
        compiler->next += length;
    } while (*compiler->next != ']');
    compiler->next++;
    append_set(compiler, members, negated);
    return true;
}

static bool compile_group(struct compiler *compiler)
{
    int group = (int)compiler->groups++;
    if (compiler->with_groups && group >= RT_MOST_GROUPS)
        return fail(compiler->error, "it has more than %d groups", RT_MOST_GROUPS - 1);
    if (++compiler->depth > DEEPEST_GROUP)
        return fail(compiler->error, "its groups nest more than %d deep", DEEPEST_GROUP);
    if (compiler->with_groups)
        append(compiler, RT_REGEX_SAVE, 2 * group, 0);
    if (!compile_alternatives(compiler))
        return false;
    if (compiler->with_groups)
        append(compiler, RT_REGEX_SAVE, 2 * group + 1, 0);
    compiler->depth--;
    return true;
}

static bool compile_atom(struct compiler *compiler)
{
    char byte = *compiler->next++;
    switch (byte) {
    case '(':
        return compile_group(compiler) &&
               (*compiler->next++ == ')' || fail(compiler->error, "a '(' is not closed"));
    case '[':
        return compile_brackets(compiler);
    case '.':
        append_set(compiler, (bool[UINT8_MAX + 1]){0}, true);
        return true;
    case '^':
    case '$':
        append(compiler, byte == '^' ? RT_REGEX_START : RT_REGEX_END, 0, 0);
        return true;
    case '*':
    case '+':
    case '?':
    case '{':
        return fail(compiler->error, "its '%c' has nothing to repeat", byte);
    case '\\':
        if (!(byte = *compiler->next++))
            return fail(compiler->error, "it ends with a backslash");
        break;
    default:
        break;
    }
    append(compiler, RT_REGEX_BYTE, (uint8_t)byte, 0);
    return true;
}

static bool parse_count(struct compiler *compiler, int *count)
{
    if (!g_ascii_isdigit(*compiler->next))
        return false;
    guint64 number = g_ascii_strtoull(compiler->next, (char **)&compiler->next, 10);
    *count = (int)MIN(number, MOST_STEPS);
    return true;
}

/* * | + | ? | {n} | {n,} | {n,m} */
static bool parse_repetition(struct compiler *compiler, int *least, int *most)
{
    char byte = *compiler->next++;
    *least = byte == '+';
    *most = byte == '?' ? 1 : UNBOUNDED;
    if (byte != '{')
        return true;
    bool counted = parse_count(compiler, least);
    if (*compiler->next == ',') {
        compiler->next++;
        parse_count(compiler, most);
    } else {
        *most = *least;
    }
    if (!counted || *compiler->next++ != '}' || (*most != UNBOUNDED && *most < *least))
        return fail(compiler->error, "a repetition is not {N}, {N,} or {N,M} with N at most M");
    return true;
}

static bool fits(const struct compiler *compiler)
{
    return (compiler->steps->len <= MOST_STEPS && compiler->sets->len <= MOST_SETS * SET_SIZE) ||
           fail(compiler->error, "it is too large: the limit is %d steps", MOST_STEPS);
}

static bool repeat(struct compiler *compiler, guint start, int least, int most)
{
    int length = (int)(compiler->steps->len - start);
    g_autofree struct rt_regex_step *body =
        g_memdup2(&g_array_index(compiler->steps, struct rt_regex_step, start),
                  (size_t)length * sizeof *body);
    g_array_set_size(compiler->steps, start);
    int copies = most == UNBOUNDED ? MAX(least, 1) : most;
    for (int i = 0; length && i < copies && compiler->steps->len <= MOST_STEPS; i++) {
        if (i >= least)
            append(compiler, RT_REGEX_SPLIT, 1,
                   most == UNBOUNDED ? length + 2 : (most - i) * (length + 1));
        g_array_append_vals(compiler->steps, body, (guint)length);
    }
    if (length && most == UNBOUNDED)
        append(compiler, RT_REGEX_SPLIT, -length, 1);
    return fits(compiler);
}

static bool compile_sequence(struct compiler *compiler)
{
    while (*compiler->next && !strchr("|)", *compiler->next)) {
        guint start = compiler->steps->len;
        if (!compile_atom(compiler) || !fits(compiler))
            return false;
        for (int least, most; *compiler->next && strchr("*+?{", *compiler->next);)
            if (!parse_repetition(compiler, &least, &most) || !repeat(compiler, start, least, most))
                return false;
    }
    return true;
}

static bool compile_alternatives(struct compiler *compiler)
{
    guint start = compiler->steps->len;
    if (!compile_sequence(compiler))
        return false;
    while (*compiler->next == '|') {
        compiler->next++;
        insert(compiler, start, RT_REGEX_SPLIT, 1, (int)(compiler->steps->len - start) + 2);
        guint end = compiler->steps->len;
        if (!fits(compiler) || !compile_sequence(compiler))
            return false;
        insert(compiler, end, RT_REGEX_JUMP, (int)(compiler->steps->len - end) + 1, 0);
    }
    return true;
}

static struct text assemble(struct arena *arena, const struct compiler *compiler)
{
    guint count = compiler->steps->len;
    size_t sets = sizeof(struct rt_regex) + count * sizeof(struct rt_regex_step);
    struct rt_regex *regex = arena_alloc(arena, sets + compiler->sets->len);
    regex->step_count = (uint16_t)count;
    regex->group_count = compiler->with_groups ? (uint16_t)compiler->groups : 0;
    for (guint i = 0; i < count; i++) {
        struct rt_regex_step step = g_array_index(compiler->steps, struct rt_regex_step, i);
        bool jumps = step.op == RT_REGEX_SPLIT || step.op == RT_REGEX_JUMP;
        step.x += jumps ? i : step.op == RT_REGEX_SET ? sets : 0;
        step.y += i;
        regex->steps[i] = step;
    }
    if (compiler->sets->len)
        memcpy((char *)regex + sets, compiler->sets->data, compiler->sets->len);
    return (struct text){(const char *)regex, sets + compiler->sets->len};
}

bool regex_compile(struct arena *arena, const char *pattern, bool with_groups, struct text *program,
                   GError **error)
{
    g_autoptr(GArray) steps = g_array_sized_new(false, false, sizeof(struct rt_regex_step), 1);
    g_autoptr(GByteArray) sets = g_byte_array_new();
    struct compiler compiler = {
        .next = pattern, .steps = steps, .sets = sets, .with_groups = with_groups, .error = error};
    if (!compile_group(&compiler))
        return false;
    if (*compiler.next)
        return fail(error, "a ')' has no '('");
    append(&compiler, RT_REGEX_MATCH, 0, 0);
    *program = assemble(arena, &compiler);
    return true;
}
