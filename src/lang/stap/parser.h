/* After an error the parser sees only the end of input, so every rule unwinds by itself. */
#pragma once

#include "lang/stap/syntax.h"

struct parser {
    struct arena *arena;
    struct diagnostics *diag;
    struct file *file;
    const struct token *next;
    const struct token *failed_at; /* or NULL */
    unsigned depth;
};

/* parser.c */
const struct token *peek_token(const struct parser *parser);
const struct token *take_token(struct parser *parser);
bool next_is(const struct parser *parser, const char *text);
bool take_if(struct parser *parser, const char *text);
void expect_token(struct parser *parser, const char *text);
/* Reports that `wanted` should come next. */
void expected(struct parser *parser, const char *wanted);
void syntax_error(struct parser *parser, struct span span, const char *tag, const char *message);
const struct token *expect_name(struct parser *parser, const char *wanted);
/* Guards a rule that recurses. If it gives true, decrement `depth` afterwards. */
bool descend(struct parser *parser);
struct node *new_node(struct parser *parser, enum node_kind kind, struct span span);
struct node *add_child(struct parser *parser, struct node *node, struct node *child);

/* parse_expr.c */
struct node *parse_expression(struct parser *parser);
struct node *parse_literal(struct parser *parser);
struct node *parse_name(struct parser *parser, const char *wanted);
/* A name or a histogram, with keys or not. */
struct node *parse_array(struct parser *parser);

/* parse_stmt.c */
struct node *parse_block(struct parser *parser);
