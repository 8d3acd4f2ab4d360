#pragma once

#include "util/diag.h"

enum token_kind {
    TOKEN_END,
    TOKEN_WORD, /* a name or a keyword */
    TOKEN_NUMBER,
    TOKEN_STRING, /* `text` is its value */
    TOKEN_OPERATOR,
    TOKEN_CONTEXT,  /* $name */
    TOKEN_AT_WORD,  /* @name */
    TOKEN_ARGUMENT, /* $1, @1, $# or @# */
    TOKEN_EMBEDDED_C,
    TOKEN_BAD, /* `text` says why; it is an error only if it reaches the parser */
};

struct token {
    enum token_kind kind;
    bool is_glued; /* to the token before it */
    const char *text;
    int64_t number;
    struct span span;
};

typedef VEC(struct token) token_list;

/* Gives no TOKEN_END. */
token_list lex(struct arena *arena, const struct source *source);
/* Whether it is this operator, word or @word. */
bool token_is(const struct token *token, const char *text);
/* As a script would write it, quotes and all. */
const char *quote_string(struct arena *arena, const char *text);
