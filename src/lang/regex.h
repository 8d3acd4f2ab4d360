/* Compiles POSIX extended regular expressions for runtime/regex.h. */
#pragma once

#include "tree/tree.h"
#include "util/error.h"

/* Without `with_groups` the program only says whether there is a match, which is quicker. */
bool regex_compile(struct arena *arena, const char *pattern, bool with_groups, struct text *program,
                   GError **error);
