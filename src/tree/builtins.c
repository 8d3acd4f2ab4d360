#include "tree/builtins.h"

#include <glib.h>
#include <string.h>

#define VOID TYPE_VOID
#define LONG TYPE_LONG
#define STRING TYPE_STRING
#define CONSTANT (BUILTIN_PURE | BUILTIN_STABLE)

static const struct builtin builtins[] = {
    /* runtime/record.h */
    {"emit", VOID, {LONG, STRING}, BUILTIN_OUTPUT},
    {"exit", VOID, {VOID}, 0},
    {"abort", VOID, {VOID}, BUILTIN_FAILS},

    /* runtime/context.h */
    {"fail", VOID, {STRING}, BUILTIN_FAILS},
    {"tid", LONG, {VOID}, CONSTANT | BUILTIN_THREAD_ID},
    {"pid", LONG, {VOID}, CONSTANT},

    /* runtime/memory.h. Integers are 1, 2, 4 or 8 bytes, and are zero-extended. */
    {"peek", LONG, {LONG, LONG}, CONSTANT},
    {"read_integer", LONG, {LONG, LONG}, BUILTIN_PURE | BUILTIN_FAILS | BUILTIN_READS_MEMORY},
    {"read_string", STRING, {LONG, LONG}, BUILTIN_PURE | BUILTIN_FAILS | BUILTIN_READS_MEMORY},
    {"read_bytes", STRING, {LONG, LONG}, BUILTIN_PURE | BUILTIN_FAILS | BUILTIN_READS_MEMORY},

    /* runtime/regex.h. The second argument is what regex_compile() gave. */
    {"regex_match", LONG, {STRING, STRING}, BUILTIN_FAILS},
};

const struct builtin *builtin_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(builtins); i++)
        if (strcmp(builtins[i].name, name) == 0)
            return &builtins[i];
    return NULL;
}

size_t builtin_parameter_count(const struct builtin *builtin)
{
    size_t count = 0;
    while (count < MAX_BUILTIN_PARAMETERS && builtin->parameters[count] != TYPE_VOID)
        count++;
    return count;
}
