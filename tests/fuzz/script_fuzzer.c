/* Takes any bytes through the lexer, preprocessor, parser, type inference and classification. */
#include "lang/stap/stap.h"
#include "sema/state.h"
#include "util/embedded.h"

extern const struct provider lifecycle_provider, timer_provider;

/* Without the process providers, no input can name a file or a process. */
const struct provider *const providers[] = {&lifecycle_provider, &timer_provider, NULL};

/* Parsing the whole library for each input would take nearly all the time. */
static const char library[] =
    "probe oneshot += begin { exit() } function exit() { __builtin_exit() }"
    "function error(m:string) { __builtin_fail(m) } function tid:long () { return __builtin_tid() }"
    "function strlen:long (s:string) { return __builtin_string_length(s) }"
    "function ngroups:long () { return __builtin_regex_groups() }";
const struct embedded_file standard_library[] = {{"small.stp", library, sizeof library - 1}, {0}};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static FILE *discarded;
    if (!discarded)
        discarded = fopen("/dev/null", "w");
    g_autoptr(arena_t) arena = arena_new();
    struct diagnostics diag = {.stream = discarded};
    struct stap_options options = {
        .arguments = (const char *[]){"7", "two words", "begin(2)", NULL},
        .limits = {.max_string = 100, .max_nesting = 100},
    };
    const struct source *source =
        source_new(arena, "input", arena_strndup(arena, (const char *)data, size), size, false);
    struct stap_script *script = stap_parse(arena, &diag, source, &options);
    if (script)
        stap_print(script, discarded);
    struct program *program =
        script ? stap_elaborate(script, &(struct resolver){arena, &diag, NULL}) : NULL;
    g_assert(program || diag.errors);
    if (program) {
        VEC_EACH (handler, &program->handlers)
            handler->place = handler->index % 2 && !handler->is_timer ? PLACE_TARGET : PLACE_TRACER;
        state_classify(program, &diag);
    }
    diag_clear(&diag);
    return 0;
}
