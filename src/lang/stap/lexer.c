#include "lang/stap/lexer.h"

#include <errno.h>
#include <string.h>

struct lexer {
    struct arena *arena;
    const char *next, *end;
};

static const char escape_letters[] = "abfnrtv", escaped_bytes[] = "\a\b\f\n\r\t\v";

static struct token bad_token(const char *reason)
{
    return (struct token){.kind = TOKEN_BAD, .text = reason};
}

/* Moves past `closer`, or to the end if there is none. */
static bool skip_past(struct lexer *lexer, const char *closer)
{
    const char *found = memmem(lexer->next + 2, (size_t)(lexer->end - lexer->next - 2), closer, 2);
    lexer->next = found ? found + 2 : lexer->end;
    return found;
}

/* Stops at a comment that is not closed. */
static void skip_space(struct lexer *lexer)
{
    while (lexer->next < lexer->end) {
        const char *at = lexer->next;
        if (g_ascii_isspace(at[0]) || at[0] == '\v') {
            lexer->next++;
        } else if (at[0] == '#' || (at[0] == '/' && at[1] == '/')) {
            lexer->next += strcspn(at, "\r\n");
        } else if (at[0] != '/' || at[1] != '*' || !skip_past(lexer, "*/")) {
            lexer->next = at;
            return;
        }
    }
}

static char lex_escape(struct lexer *lexer)
{
    char letter = *lexer->next;
    const char *known = letter ? strchr(escape_letters, letter) : NULL;
    bool is_hex = letter == 'x' && g_ascii_isxdigit(lexer->next[1]);
    if (!is_hex && (letter < '0' || letter > '7')) {
        lexer->next += letter == '\r' && lexer->next[1] == '\n';
        letter = *lexer->next++;
        return (char)(known ? escaped_bytes[known - escape_letters] : letter);
    }
    lexer->next += is_hex;
    int base = is_hex ? 16 : 8, value = 0;
    for (int i = 0, digit;
         i < 3 - is_hex && (digit = g_ascii_xdigit_value(*lexer->next)) >= 0 && digit < base; i++) {
        value = value * base + digit;
        lexer->next++;
    }
    return (char)value;
}

static struct token lex_string(struct lexer *lexer)
{
    g_autoptr(GString) value = g_string_new("");
    for (lexer->next++; lexer->next < lexer->end && !strchr("\r\n", *lexer->next);) {
        char byte = *lexer->next++;
        if (byte == '"')
            return (struct token){.kind = TOKEN_STRING,
                                  .text = arena_strdup(lexer->arena, value->str)};
        if (byte == '\\' && lexer->next < lexer->end)
            byte = lex_escape(lexer);
        g_string_append_c(value, byte);
    }
    return bad_token("this string is not closed on its line");
}

static const char *lex_word(struct lexer *lexer)
{
    const char *start = lexer->next++;
    while (g_ascii_isalnum(*lexer->next) || *lexer->next == '_' || *lexer->next == '$')
        lexer->next++;
    return arena_strndup(lexer->arena, start, (size_t)(lexer->next - start));
}

static struct token lex_number(struct lexer *lexer)
{
    struct token token = {.kind = TOKEN_NUMBER, .text = lex_word(lexer)};
    char *end;
    errno = 0;
    token.number = (int64_t)g_ascii_strtoull(token.text, &end, 0);
    if (*end)
        return bad_token(arena_printf(lexer->arena, "'%.40s' is not a number", token.text));
    return errno ? bad_token("this number does not fit in 64 bits") : token;
}

static struct token lex_argument(struct lexer *lexer)
{
    const char *start = lexer->next;
    lexer->next += start[1] == '#' ? 2 : 1 + strspn(start + 1, "0123456789");
    return (struct token){.kind = TOKEN_ARGUMENT,
                          .text =
                              arena_strndup(lexer->arena, start, (size_t)(lexer->next - start))};
}

static struct token lex_stray(struct lexer *lexer)
{
    gunichar character = g_utf8_get_char_validated(lexer->next, lexer->end - lexer->next);
    uint8_t byte = (uint8_t)*lexer->next;
    if (!g_unichar_validate(character)) {
        lexer->next++;
        return bad_token(
            arena_printf(lexer->arena, "unexpected byte 0x%02x; a script is text in UTF-8", byte));
    }
    lexer->next = g_utf8_next_char(lexer->next);
    if (byte == '\'')
        return bad_token("strings are written in double quotes");
    return bad_token(arena_printf(lexer->arena, "unexpected character U+%04X", character));
}

static struct token lex_token(struct lexer *lexer)
{
    /* Longer ones first. */
    static const char *const operators[] = {
        "<<<", ">>>", "<<=", ">>=", "==", "!=", "<=", ">=", "=~", "!~", "+=", "-=", "*=", "/=",
        "%=",  "&=",  "^=",  "|=",  ".=", "&&", "||", "++", "--", "->", "<<", ">>", "%(", "%?",
        "%:",  "%)",  "(",   ")",   "[",  "]",  "{",  "}",  ",",  ";",  ".",  "=",  "+",  "-",
        "*",   "/",   "%",   "<",   ">",  "!",  "~",  "&",  "|",  "^",  "?",  ":",
    };
    const char *at = lexer->next;
    if (at[0] == '"')
        return lex_string(lexer);
    if (g_ascii_isdigit(at[0]))
        return lex_number(lexer);
    if ((at[0] == '$' || at[0] == '@') && (at[1] == '#' || g_ascii_isdigit(at[1])))
        return lex_argument(lexer);
    if (g_ascii_isalpha(at[0]) || at[0] == '_' || at[0] == '$' || at[0] == '@')
        return (struct token){.kind = at[0] == '$'   ? TOKEN_CONTEXT
                                      : at[0] == '@' ? TOKEN_AT_WORD
                                                     : TOKEN_WORD,
                              .text = lex_word(lexer)};
    if (at[0] == '/' && at[1] == '*' && !skip_past(lexer, "*/"))
        return bad_token("this comment is not closed");
    if (at[0] == '%' && at[1] == '{')
        return skip_past(lexer, "%}") ? (struct token){.kind = TOKEN_EMBEDDED_C, .text = "%{ %}"}
                                      : bad_token("this embedded C is not closed");
    for (size_t i = 0; i < G_N_ELEMENTS(operators); i++) {
        if (at[0] == operators[i][0] && strncmp(at, operators[i], strlen(operators[i])) == 0) {
            lexer->next += strlen(operators[i]);
            return (struct token){.kind = TOKEN_OPERATOR, .text = operators[i]};
        }
    }
    return lex_stray(lexer);
}

token_list lex(struct arena *arena, const struct source *source)
{
    struct lexer lexer = {arena, source->text, source->text + source->length};
    token_list tokens = {0};
    for (;;) {
        const char *before = lexer.next;
        skip_space(&lexer);
        const char *start = lexer.next;
        if (start == lexer.end)
            return tokens;
        struct token token = lex_token(&lexer);
        token.is_glued = start == before && start != source->text;
        token.span =
            (struct span){source, (uint32_t)(start - source->text), (uint32_t)(lexer.next - start)};
        VEC_PUSH(arena, &tokens, token);
    }
}

bool token_is(const struct token *token, const char *text)
{
    return (token->kind == TOKEN_OPERATOR || token->kind == TOKEN_WORD ||
            token->kind == TOKEN_AT_WORD) &&
           token->text[0] == text[0] && strcmp(token->text, text) == 0;
}

const char *quote_string(struct arena *arena, const char *text)
{
    g_autofree char *escaped = g_strescape(text, NULL);
    return arena_printf(arena, "\"%s\"", escaped);
}
