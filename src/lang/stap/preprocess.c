#include "lang/stap/preprocess.h"

#include <string.h>

enum {
    DEEPEST_EXPANSION = 200,
    MOST_TOKENS = 4 * 1000 * 1000, /* that are looked at, whether or not they are kept */
};

/* A macro that is being expanded. */
struct call {
    const struct macro *macro;
    VEC(struct token_range) arguments;
    const struct call *caller;
    struct span span; /* in the user's own text, for the tokens of a library's macro */
};

struct expansion {
    const struct preprocessor *preprocessor;
    token_list *output;
    size_t depth, steps;
};

static bool expand(struct expansion *expansion, struct token_range range, const struct call *call);

static struct span span_of(const struct token *token, const struct call *call)
{
    return call && token->span.source->is_library ? call->span : token->span;
}

static bool refuse(const struct expansion *expansion, struct span span, const char *tag,
                   const char *message)
{
    diag_error(expansion->preprocessor->diag, span, tag, "%s", message);
    return false;
}

static bool take_step(struct expansion *expansion, struct span span)
{
    if (++expansion->steps <= MOST_TOKENS)
        return true;
    diag_error(expansion->preprocessor->diag, span, "too-large",
               "macros expand to more than %d tokens", MOST_TOKENS);
    return false;
}

bool skip_if(struct token_range *range, const char *text)
{
    bool found = range->next < range->end && token_is(range->next, text);
    range->next += found;
    return found;
}

/* Takes the tokens up to the first `%?`, `%:` or `%)` that is not in a nested `%(`. */
static struct token_range take_part(struct expansion *expansion, struct token_range *range)
{
    const struct token *start = range->next;
    for (size_t depth = 0; range->next < range->end; range->next++) {
        const struct token *token = range->next;
        if (!depth && (token_is(token, "%?") || token_is(token, "%:") || token_is(token, "%)")))
            break;
        depth += token_is(token, "%(");
        depth -= token_is(token, "%)");
    }
    expansion->steps += (size_t)(range->next - start) / 16;
    return (struct token_range){start, range->next};
}

/* %( condition %? tokens (%: tokens)? %) */
static bool expand_conditional(struct expansion *expansion, struct token_range *range,
                               const struct call *call, struct span where)
{
    struct token_range condition = take_part(expansion, range), otherwise = {0};
    if (!skip_if(range, "%?"))
        return refuse(expansion, where, "bad-conditional", "this conditional has no '%?'");
    struct token_range then = take_part(expansion, range);
    if (skip_if(range, "%:"))
        otherwise = take_part(expansion, range);
    if (!skip_if(range, "%)"))
        return refuse(expansion, where, "bad-conditional", "this conditional has no '%)'");

    token_list tokens = {0}, *output = expansion->output;
    expansion->output = &tokens;
    bool holds = false;
    bool evaluated = expand(expansion, condition, call) &&
                     evaluate_condition(expansion->preprocessor, &tokens, where, &holds);
    expansion->output = output;
    return evaluated && expand(expansion, holds ? then : otherwise, call);
}

/* @define name ((word, ...))? %( tokens %) */
static bool define_macro(struct expansion *expansion, struct token_range *range, struct span where)
{
    const struct preprocessor *preprocessor = expansion->preprocessor;
    const char *form = "a macro is defined as '@define NAME(PARAMETERS) %( BODY %)'";
    if (range->next == range->end || range->next->kind != TOKEN_WORD)
        return refuse(expansion, where, "bad-macro", form);
    const struct token *name = range->next++;
    struct macro *macro = ARENA_NEW(preprocessor->arena, struct macro, .span = name->span);
    if (skip_if(range, "(")) {
        do {
            if (range->next < range->end && range->next->kind == TOKEN_WORD)
                VEC_PUSH(preprocessor->arena, &macro->parameters, range->next++->text);
        } while (skip_if(range, ","));
        if (!skip_if(range, ")"))
            return refuse(expansion, where, "bad-macro", form);
    }
    if (!skip_if(range, "%("))
        return refuse(expansion, where, "bad-macro", form);
    struct token_range body = take_part(expansion, range);
    if (!skip_if(range, "%)"))
        return refuse(expansion, where, "bad-macro", "this macro's body has no '%)'");
    macro->body = body.next;
    macro->end = body.end;

    const struct macro *earlier = g_hash_table_lookup(preprocessor->macros, name->text);
    if (earlier) {
        diag_error(preprocessor->diag, name->span, "redefined", "the macro '@%s' is defined twice",
                   name->text);
        diag_note(preprocessor->diag, earlier->span, "it was first defined here");
    }
    return !earlier && g_hash_table_insert(preprocessor->macros, (char *)name->text, macro);
}

static bool take_arguments(struct expansion *expansion, struct token_range *range,
                           struct call *call)
{
    if (!skip_if(range, "("))
        return true;
    const struct token *start = range->next;
    for (size_t depth = 0; range->next < range->end; expansion->steps++) {
        const struct token *token = range->next++;
        if (!depth && (token_is(token, ",") || token_is(token, ")"))) {
            VEC_PUSH(expansion->preprocessor->arena, &call->arguments,
                     (struct token_range){start, token});
            start = range->next;
            if (token_is(token, ")"))
                return true;
        }
        depth += token_is(token, "(") || token_is(token, "[") || token_is(token, "{");
        depth -= depth && (token_is(token, ")") || token_is(token, "]") || token_is(token, "}"));
    }
    return refuse(expansion, call->span, "bad-macro", "this macro's arguments have no ')'");
}

static bool expand_macro(struct expansion *expansion, struct token_range *range,
                         const struct call *caller, const struct macro *macro)
{
    const struct token *name = range->next - 1;
    struct call call = {.macro = macro, .caller = caller, .span = span_of(name, caller)};
    if (macro->parameters.count && !take_arguments(expansion, range, &call))
        return false;
    if (!macro->parameters.count && range->end - range->next >= 2 && token_is(range->next, "(") &&
        token_is(range->next + 1, ")"))
        range->next += 2;
    if (call.arguments.count == macro->parameters.count)
        return expand(expansion, (struct token_range){macro->body, macro->end}, &call);
    diag_error(expansion->preprocessor->diag, call.span, "wrong-arguments",
               "'%s' takes %zu arguments, not %zu", name->text, macro->parameters.count,
               call.arguments.count);
    return false;
}

static void emit(struct expansion *expansion, struct token token, struct span span)
{
    token.span = span;
    VEC_PUSH(expansion->preprocessor->arena, expansion->output, token);
}

static bool expand_argument(struct expansion *expansion, const struct token *token,
                            struct span span)
{
    const struct preprocessor *preprocessor = expansion->preprocessor;
    const char *const *arguments = preprocessor->options->arguments;
    size_t count = arguments ? g_strv_length((char **)arguments) : 0;
    guint64 number = g_ascii_strtoull(token->text + 1, NULL, 10);
    if (token->text[1] != '#' && (number < 1 || number > count)) {
        diag_error(preprocessor->diag, span, "missing-argument",
                   "the script needs argument %s, but was given %zu", token->text, count);
        return false;
    }
    const char *text = number && arguments ? arguments[number - 1]
                                           : arena_printf(preprocessor->arena, "%zu", count);
    if (token->text[0] == '@') {
        emit(expansion, (struct token){.kind = TOKEN_STRING, .text = text}, span);
        return true;
    }
    token_list pasted = lex(preprocessor->arena, source_new(preprocessor->arena, token->text, text,
                                                            strlen(text), false));
    VEC_EACH (each, &pasted)
        emit(expansion, each, span);
    expansion->steps += strlen(text);
    return true;
}

static bool expand_token(struct expansion *expansion, struct token_range *range,
                         const struct call *call)
{
    const struct preprocessor *preprocessor = expansion->preprocessor;
    const struct token *token = range->next++;
    struct span span = span_of(token, call);
    if (!take_step(expansion, span))
        return false;
    if (token->kind == TOKEN_ARGUMENT)
        return expand_argument(expansion, token, span);
    if (token_is(token, "%("))
        return expand_conditional(expansion, range, call, span);
    if (token_is(token, "@define"))
        return define_macro(expansion, range, span);
    if (token->kind == TOKEN_AT_WORD) {
        for (size_t i = 0; call && i < call->arguments.count; i++)
            if (strcmp(call->macro->parameters.items[i], token->text + 1) == 0)
                return expand(expansion, call->arguments.items[i], call->caller);
        const struct macro *macro = g_hash_table_lookup(preprocessor->macros, token->text + 1);
        if (macro || (macro = preprocessor->find_shared_macro(preprocessor->data, token->text + 1)))
            return expand_macro(expansion, range, call, macro);
    }
    emit(expansion, *token, span);
    return true;
}

static bool expand(struct expansion *expansion, struct token_range range, const struct call *call)
{
    if (range.next == range.end)
        return true;
    if (++expansion->depth > DEEPEST_EXPANSION) {
        diag_error(expansion->preprocessor->diag, span_of(range.next, call), "too-deep",
                   "macros and conditionals nest more than %d deep; a macro cannot use itself",
                   DEEPEST_EXPANSION);
        return false;
    }
    while (range.next < range.end)
        if (!expand_token(expansion, &range, call))
            return false;
    expansion->depth--;
    return true;
}

bool preprocess(const struct preprocessor *preprocessor, const struct source *source,
                token_list *tokens)
{
    if (source->length > STAP_LARGEST_SCRIPT) {
        diag_error(preprocessor->diag, (struct span){0}, "too-large",
                   "%s is larger than the limit of %d MiB", source->name,
                   STAP_LARGEST_SCRIPT >> 20);
        return false;
    }
    token_list raw = lex(preprocessor->arena, source);
    struct expansion expansion = {.preprocessor = preprocessor, .output = tokens};
    bool expanded =
        !raw.count ||
        expand(&expansion, (struct token_range){raw.items, raw.items + raw.count}, NULL);
    struct span last = raw.count ? raw.items[raw.count - 1].span : (struct span){source, 0, 0};
    emit(&expansion, (struct token){.kind = TOKEN_END, .text = ""},
         (struct span){source, last.offset + last.length, 0});
    return expanded;
}
