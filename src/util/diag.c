#include "util/diag.h"

#include <string.h>

enum {
    MOST_ERRORS_SHOWN = 25,
    MOST_WARNINGS_SHOWN = 100,
    EXCERPT_MARGIN = 80, /* bytes of a long line that are shown on each side */
};

const struct source *source_new(struct arena *arena, const char *name, const char *text,
                                size_t length, bool is_library)
{
    const char mark[] = "\xef\xbb\xbf";
    size_t skipped = g_str_has_prefix(text, mark) ? strlen(mark) : 0;
    text += skipped;
    length -= skipped;
    VEC(uint32_t) starts = {0};
    VEC_PUSH(arena, &starts, 0);
    for (size_t i = 0; i < length; i++)
        if (text[i] == '\n' || (text[i] == '\r' && text[i + 1] != '\n'))
            VEC_PUSH(arena, &starts, (uint32_t)i + 1);
    return ARENA_NEW(arena, struct source, arena_strdup(arena, name), text, length, is_library,
                     starts.items, starts.count);
}

unsigned span_line(struct span span)
{
    size_t low = 1, high = span.source->line_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (span.source->line_starts[middle] <= span.offset)
            low = middle + 1;
        else
            high = middle;
    }
    return (unsigned)low;
}

static bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

static void show_excerpt(FILE *stream, struct span span, const char *line)
{
    const char *at = span.source->text + span.offset;
    const char *start = at - line > EXCERPT_MARGIN ? at - EXCERPT_MARGIN : line;
    const char *end = at + MIN(strcspn(at, "\r\n"), EXCERPT_MARGIN);
    g_autoptr(GString) text = g_string_new("");
    g_autoptr(GString) caret = g_string_new("");
    for (const char *byte = start; byte < end; byte++) {
        g_string_append_c(text, g_ascii_iscntrl(*byte) && *byte != '\t' ? '?' : *byte);
        if (byte < at && starts_character(*byte))
            g_string_append_c(caret, *byte == '\t' ? '\t' : ' ');
    }
    g_string_append_c(caret, '^');
    for (const char *byte = at + 1; byte < MIN(end, at + span.length); byte++)
        if (starts_character(*byte))
            g_string_append_c(caret, '~');
    g_autofree char *valid = g_utf8_make_valid(text->str, -1);
    fprintf(stream, "%5u | %s\n      | %s\n", span_line(span), valid, caret->str);
}

static void show(FILE *stream, struct span span, const char *level, const char *message,
                 const char *tag)
{
    const char *line = NULL;
    if (span.source) {
        line = span.source->text + span.source->line_starts[span_line(span) - 1];
        unsigned column = 1;
        for (const char *byte = line; byte < span.source->text + span.offset; byte++)
            column += starts_character(*byte);
        fprintf(stream, "%s:%u:%u: ", span.source->name, span_line(span), column);
    } else {
        fputs("hottap: ", stream);
    }
    fprintf(stream, tag ? "%s: %s [%s]\n" : "%s: %s\n", level, message, tag);
    if (line)
        show_excerpt(stream, span, line);
}

G_GNUC_PRINTF(5, 0)
static void report(struct diagnostics *diag, bool is_error, struct span span, const char *tag,
                   const char *format, va_list arguments)
{
    diag->last_was_hidden = true;
    is_error |= diag->warnings_are_errors;
    if (!is_error && diag->hide_warnings)
        return;
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    if (!diag->said)
        diag->said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!g_hash_table_add(diag->said, g_strdup_printf("%p %u %s", (const void *)span.source,
                                                      span.offset, message)))
        return;
    unsigned count = is_error ? ++diag->errors : ++diag->warnings;
    unsigned most = is_error ? MOST_ERRORS_SHOWN : MOST_WARNINGS_SHOWN;
    diag->last_was_hidden = !diag->stream || count > most;
    if (!diag->last_was_hidden)
        show(diag->stream, span, is_error ? "error" : "warning", message, tag);
    else if (diag->stream && count == most + 1)
        fprintf(diag->stream, "hottap: further %s are not shown\n",
                is_error ? "errors" : "warnings");
}

void diag_error(struct diagnostics *diag, struct span span, const char *tag, const char *format,
                ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(diag, true, span, tag, format, arguments);
    va_end(arguments);
}

void diag_warning(struct diagnostics *diag, struct span span, const char *tag, const char *format,
                  ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(diag, false, span, tag, format, arguments);
    va_end(arguments);
}

void diag_note(struct diagnostics *diag, struct span span, const char *format, ...)
{
    if (diag->last_was_hidden)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    show(diag->stream, span, "note", message, NULL);
}

void diag_clear(struct diagnostics *diag)
{
    g_clear_pointer(&diag->said, g_hash_table_unref);
}
