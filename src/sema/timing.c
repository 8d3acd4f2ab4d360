#include "sema/timing.h"

#include <string.h>

static const struct span nowhere;

static struct function *add_function(struct program *program, const char *name)
{
    struct function *function =
        ARENA_NEW(program->arena, struct function, .name = name, .index = program->functions.count,
                  .body = ARENA_NEW(program->arena, struct stmt, .kind = STMT_BLOCK));
    VEC_PUSH(program->arena, &program->functions, function);
    return function;
}

static struct variable *add_local(struct arena *arena, struct function *function, enum type type)
{
    struct variable *local = ARENA_NEW(arena, struct variable, .name = "timing", .type = type,
                                       .index = function->locals.count);
    VEC_PUSH(arena, &function->locals, local);
    return local;
}

static struct stmt *effect(struct arena *arena, struct expr *expr)
{
    return ARENA_NEW(arena, struct stmt, .kind = STMT_EXPR, .expr = expr);
}

/* `key` and `value` may be NULL. */
static struct expr *touch(struct arena *arena, enum expr_kind kind, struct variable *variable,
                          struct expr *key, struct expr *value)
{
    struct expr *expr =
        ARENA_NEW(arena, struct expr, .kind = kind, .type = key ? TYPE_LONG : variable->type,
                  .state = {.access.variable = variable, .value = value});
    if (key)
        VEC_PUSH(arena, &expr->state.access.keys, key);
    return expr;
}

/* started = now; the old body; costs[pp()] <<< now - started */
static void time_handler(struct program *program, struct handler *handler, struct variable *costs)
{
    struct arena *arena = program->arena;
    struct function *outer = add_function(program, "timed");
    struct variable *started = add_local(arena, outer, TYPE_LONG);
    struct expr *point = ARENA_NEW(arena, struct expr, .kind = EXPR_SITE_TEXT, .type = TYPE_STRING,
                                   .site_text = SITE_POINT);
    struct expr *cost =
        expr_binary(arena, nowhere, OP_SUBTRACT, expr_builtin(arena, nowhere, "monotonic_ns"),
                    touch(arena, EXPR_LOAD, started, NULL, NULL));
    stmt_list *body = &outer->body->block;
    VEC_PUSH(arena, body,
             effect(arena, touch(arena, EXPR_ASSIGN, started, NULL,
                                 expr_builtin(arena, nowhere, "monotonic_ns"))));
    VEC_PUSH(arena, body,
             effect(arena, ARENA_NEW(arena, struct expr, .kind = EXPR_CALL,
                                     .call.function = handler->function)));
    VEC_PUSH(arena, body, effect(arena, touch(arena, EXPR_SAMPLE, costs, point, cost)));
    handler->function = outer;
}

static struct expr *print(struct arena *arena, const char *format)
{
    return ARENA_NEW(arena, struct expr, .kind = EXPR_FORMAT,
                     .call.format = {format, strlen(format)});
}

static struct function *make_report(struct program *program, struct variable *costs)
{
    struct arena *arena = program->arena;
    struct function *report = add_function(program, "report");
    struct variable *point = add_local(arena, report, TYPE_STRING);
    struct expr *line = print(arena, "%s, hits: %d, ns: %dmin/%davg/%dmax\n");
    VEC_PUSH(arena, &line->call.arguments, touch(arena, EXPR_LOAD, point, NULL, NULL));
    const enum rt_extractor columns[] = {RT_COUNT, RT_MIN, RT_AVERAGE, RT_MAX};
    for (size_t i = 0; i < G_N_ELEMENTS(columns); i++) {
        struct expr *figure =
            touch(arena, EXPR_EXTRACT, costs, touch(arena, EXPR_LOAD, point, NULL, NULL), NULL);
        figure->state.extractor = columns[i];
        VEC_PUSH(arena, &line->call.arguments, figure);
    }
    struct foreach *loop =
        ARENA_NEW(arena, struct foreach, .access.variable = costs, .keys = {point},
                  .sort = RT_BY_KEY, .body = effect(arena, line));
    VEC_PUSH(arena, &loop->access.keys, NULL);
    VEC_PUSH(arena, &report->body->block, effect(arena, print(arena, "----- probe hit report:\n")));
    VEC_PUSH(arena, &report->body->block,
             ARENA_NEW(arena, struct stmt, .kind = STMT_FOREACH, .foreach = loop));
    return report;
}

void add_timing(struct program *program)
{
    struct arena *arena = program->arena;
    struct variable *costs =
        ARENA_NEW(arena, struct variable, .name = "(the costs for -t)", .type = TYPE_STAT,
                  .is_global = true, .index = program->globals.count, .key_count = 1,
                  .keys = {TYPE_STRING}, .from_library = true);
    VEC_PUSH(arena, &program->globals, costs);
    VEC_EACH (handler, &program->handlers)
        time_handler(program, handler, costs);

    struct handler *report = ARENA_NEW(arena, struct handler, program->handlers.count, PLACE_TRACER,
                                       .function = make_report(program, costs));
    VEC_PUSH(arena, &program->handlers, report);
    for (enum trigger trigger = TRIGGER_END; trigger <= TRIGGER_ERROR; trigger++)
        VEC_PUSH(arena, &program->sites,
                 ARENA_NEW(arena, struct site, .trigger = trigger, .order = INT64_MAX,
                           .texts[SITE_POINT] = "(the report for -t)",
                           .index = program->sites.count, .handler = report));
}
