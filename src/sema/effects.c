#include "sema/effects.h"

struct node {
    struct effects *effects;
    VEC(size_t) callers; /* one for each call */
    size_t unfinished_calls;
};

struct survey {
    struct arena *arena;
    struct node *nodes;
    size_t current;
};

static void survey_expr(void *data, const struct expr *expr)
{
    struct survey *survey = data;
    struct node *node = &survey->nodes[survey->current];
    struct effects *effects = node->effects;
    effects->own_size++;
    effects->makes_strings |= expr->type == TYPE_STRING && expr->kind != EXPR_STRING;
    if (expr->kind == EXPR_BUILTIN)
        effects->builtin_traits |= expr->call.builtin->traits;
    if (expr->kind == EXPR_FORMAT && expr->type == TYPE_VOID)
        effects->builtin_traits |= BUILTIN_OUTPUT;
    if (expr->kind == EXPR_FRAME || expr->kind == EXPR_SITE_TEXT)
        effects->frame_slots |= 1ULL << (expr->kind == EXPR_FRAME ? expr->slot : RT_FRAME_SITE);
    if (expr->kind == EXPR_CALL) {
        VEC_PUSH(survey->arena, &survey->nodes[expr->call.function->index].callers,
                 survey->current);
        node->unfinished_calls++;
    }
}

static void survey_stmt(void *data, const struct stmt *stmt)
{
    struct survey *survey = data;
    struct effects *effects = survey->nodes[survey->current].effects;
    effects->own_size++;
    effects->repeats |= stmt->kind == STMT_LOOP || stmt->kind == STMT_FOREACH;
    effects->has_foreach |= stmt->kind == STMT_FOREACH;
    /* Keys and errors' messages are strings that no expression shows. */
    effects->makes_strings |= stmt->kind == STMT_FOREACH || stmt->kind == STMT_TRY;
}

/* Gives whether the caller learnt anything. */
static bool inherit(struct effects *caller, const struct effects *callee)
{
    struct effects before = *caller;
    caller->builtin_traits |= callee->builtin_traits;
    caller->frame_slots |= callee->frame_slots;
    caller->makes_strings |= callee->makes_strings;
    caller->repeats |= callee->repeats;
    return before.builtin_traits != caller->builtin_traits ||
           before.frame_slots != caller->frame_slots ||
           before.makes_strings != caller->makes_strings || before.repeats != caller->repeats;
}

/* Callees are finished before their callers, so what is never finished can recurse. */
static void add_up_sizes(struct survey *survey, size_t count)
{
    VEC(size_t) finished = {0};
    for (size_t i = 0; i < count; i++)
        if (!survey->nodes[i].unfinished_calls)
            VEC_PUSH(survey->arena, &finished, i);
    VEC_EACH (callee, &finished) {
        VEC_EACH (caller, &survey->nodes[callee].callers) {
            struct node *node = &survey->nodes[caller];
            node->effects->size =
                MIN(node->effects->size + survey->nodes[callee].effects->size, UINT32_MAX);
            if (!--node->unfinished_calls)
                VEC_PUSH(survey->arena, &finished, caller);
        }
    }
    for (size_t i = 0; i < count; i++) {
        struct effects *effects = survey->nodes[i].effects;
        if (survey->nodes[i].unfinished_calls)
            effects->size = SIZE_MAX;
        effects->repeats |= effects->size > LARGEST_UNCHECKED_FUNCTION;
    }
}

struct effects *effects_find(const struct program *program)
{
    g_autoptr(arena_t) arena = arena_new();
    size_t count = program->functions.count;
    struct effects *all = arena_alloc(program->arena, count * sizeof *all);
    struct survey survey = {.arena = arena,
                            .nodes = arena_alloc(arena, count * sizeof(struct node))};
    VEC(size_t) changed = {0};
    VEC_EACH (function, &program->functions) {
        struct effects *effects = &all[survey.current = function->index];
        survey.nodes[function->index].effects = effects;
        visit_stmt(&(struct visitor){survey_expr, survey_stmt, &survey}, function->body);
        effects->size = effects->own_size += function->locals.count;
        VEC_PUSH(arena, &changed, function->index);
    }
    add_up_sizes(&survey, count);
    VEC_EACH (callee, &changed)
        VEC_EACH (caller, &survey.nodes[callee].callers)
            if (inherit(&all[caller], &all[callee]))
                VEC_PUSH(arena, &changed, caller);
    return all;
}
