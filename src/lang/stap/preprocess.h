/* Expands macros, conditionals and the command line's arguments. */
#pragma once

#include "lang/stap/lexer.h"
#include "lang/stap/stap.h"

struct token_range {
    const struct token *next, *end;
};

struct macro {
    struct span span;
    VEC(const char *) parameters;
    const struct token *body, *end;
};

struct preprocessor {
    struct arena *arena;
    struct diagnostics *diag;
    const struct stap_options *options;
    GHashTable *macros; /* by name, without the @; definitions are added to it */
    /* Finds one that the file does not define, or gives NULL. */
    const struct macro *(*find_shared_macro)(void *data, const char *name);
    void *data;
};

/* The tokens end with TOKEN_END. Returns false after reporting an error. */
bool preprocess(const struct preprocessor *preprocessor, const struct source *source,
                token_list *tokens);

/* Moves past the next token if it is `text`. */
bool skip_if(struct token_range *range, const char *text);

/* condition.c: evaluates the expanded tokens between `%(` and `%?`. */
bool evaluate_condition(const struct preprocessor *preprocessor, const token_list *tokens,
                        struct span where, bool *holds);
