/*
 * Drops what can have no effect: assignments to locals that nothing reads, and pure expressions
 * whose value is ignored. As in SystemTap, the errors that these might have raised go with them.
 */
#include "lang/stap/elaborate.h"

/* Loops and recursion are kept, so that one without end is reported and not ignored. */
static void impure_stmt(void *pure, const struct stmt *stmt)
{
    bool changes_global =
        (stmt->kind == STMT_DELETE && stmt->deleted.variable->is_global) ||
        (stmt->kind == STMT_TRY && stmt->attempt.message && stmt->attempt.message->is_global);
    if (changes_global || stmt->kind == STMT_FOREACH ||
        (stmt->kind == STMT_LOOP && !stmt->span.source->is_library))
        *(bool *)pure = false;
}

static void impure_in_function(void *pure, const struct expr *expr)
{
    if (expr->kind == EXPR_SAMPLE ||
        (expr->kind == EXPR_ASSIGN && expr->state.access.variable->is_global) ||
        (expr->kind == EXPR_CALL && !routine_of(expr->call.function)->is_pure) ||
        (expr->kind == EXPR_BUILTIN && !(expr->call.builtin->traits & BUILTIN_PURE)) ||
        (expr->kind == EXPR_FORMAT && expr->type == TYPE_VOID))
        *(bool *)pure = false;
}

static void impure_here(void *pure, const struct expr *expr)
{
    impure_in_function(pure, expr);
    *(bool *)pure &= expr->kind != EXPR_ASSIGN;
}

static bool is_pure(const struct expr *expr)
{
    bool pure = true;
    visit_expr(&(struct visitor){.expr = impure_here, .data = &pure}, expr);
    return pure;
}

/* Callees mostly come after their callers, so few passes are needed. */
static void find_pure_functions(const routine_list *routines)
{
    const unsigned most_passes = 16;
    bool changed = true;
    for (unsigned pass = 0; changed && pass < most_passes; pass++) {
        changed = false;
        for (size_t i = routines->count; i-- > 0;) {
            struct routine *routine = routines->items[i];
            bool pure = true;
            if (routine->is_pure)
                continue;
            visit_stmt(&(struct visitor){impure_in_function, impure_stmt, &pure},
                       routine->function.body);
            changed |= routine->is_pure = pure;
        }
    }
}

static void count_read(void *change, const struct expr *expr)
{
    bool reads =
        expr->kind == EXPR_LOAD || (expr->kind == EXPR_ASSIGN && expr->state.op != OP_NONE);
    if (reads && !expr->state.access.variable->is_global)
        symbol_of(expr->state.access.variable)->reads += *(size_t *)change;
}

static void discard(const struct expr *expr)
{
    visit_expr(&(struct visitor){.expr = count_read, .data = &(size_t){SIZE_MAX}}, expr);
}

static void drop_dead_assignment(void *changed, const struct expr *visited)
{
    struct expr *expr = (struct expr *)visited;
    while (expr->kind == EXPR_ASSIGN && !expr->state.access.variable->is_global &&
           !symbol_of(expr->state.access.variable)->reads) {
        *expr = *expr->state.value;
        *(bool *)changed = true;
    }
}

static bool is_empty(const struct stmt *stmt)
{
    return !stmt || (stmt->kind == STMT_BLOCK && !stmt->block.count);
}

static void make_empty(struct stmt *stmt, bool *changed)
{
    stmt->kind = STMT_BLOCK;
    stmt->block = (stmt_list){0};
    *changed = true;
}

static void prune_effect(struct stmt *stmt, bool *changed)
{
    struct expr *expr = stmt->expr;
    /* `n++` is no reason to keep `n`. */
    if (expr->kind == EXPR_ASSIGN && expr->state.op != OP_NONE &&
        !expr->state.access.variable->is_global &&
        symbol_of(expr->state.access.variable)->reads == 1)
        symbol_of(expr->state.access.variable)->reads = 0;
    drop_dead_assignment(changed, expr);
    if (is_pure(expr)) {
        discard(expr);
        make_empty(stmt, changed);
    }
}

/* Backwards, so that a chain of dead assignments goes in one pass. */
static void prune_stmt(struct stmt *stmt, bool *changed)
{
    if (!stmt)
        return;
    switch (stmt->kind) {
    case STMT_EXPR:
        prune_effect(stmt, changed);
        break;
    case STMT_BLOCK: {
        for (size_t i = stmt->block.count; i-- > 0;)
            prune_stmt(stmt->block.items[i], changed);
        size_t kept = 0;
        VEC_EACH (inner, &stmt->block)
            if (!is_empty(inner))
                stmt->block.items[kept++] = inner;
        stmt->block.count = kept;
        break;
    }
    case STMT_IF:
        prune_stmt(stmt->branch.otherwise, changed);
        prune_stmt(stmt->branch.then, changed);
        if (is_empty(stmt->branch.then) && is_empty(stmt->branch.otherwise) &&
            is_pure(stmt->branch.test)) {
            discard(stmt->branch.test);
            make_empty(stmt, changed);
        }
        break;
    case STMT_LOOP:
        prune_stmt(stmt->loop.body, changed);
        break;
    case STMT_FOREACH:
        prune_stmt(stmt->foreach->body, changed);
        break;
    case STMT_TRY:
        prune_stmt(stmt->attempt.recovery, changed);
        prune_stmt(stmt->attempt.body, changed);
        break;
    default:
        break;
    }
}

static void report_if_unavailable(void *data, const struct expr *expr)
{
    struct elaboration *elaboration = data;
    if (expr->kind != EXPR_BUILTIN || expr->call.builtin != &unavailable_builtin)
        return;
    const char *reason = expr->call.arguments.items[0]->string.bytes;
    if (elaboration->script->options->skip_bad_variables)
        *(struct expr *)expr = *expr_number(elaboration->arena, expr->span, 0);
    else if (*reason)
        diag_error(elaboration->diag, expr->span, "unavailable", "%s", reason);
}

void prune(const routine_list *routines)
{
    const unsigned most_passes = 16;
    find_pure_functions(routines);
    VEC_EACH (routine, routines) {
        struct stmt *body = routine->function.body;
        visit_stmt(&(struct visitor){.expr = count_read, .data = &(size_t){1}}, body);
        bool changed = !routine->is_from_library;
        for (unsigned pass = 0; changed && pass < most_passes; pass++) {
            changed = false;
            prune_stmt(body, &changed);
            visit_stmt(&(struct visitor){.expr = drop_dead_assignment, .data = &changed}, body);
        }
    }
}

void report_unavailable(struct elaboration *elaboration, const routine_list *routines)
{
    VEC_EACH (routine, routines)
        visit_stmt(&(struct visitor){.expr = report_if_unavailable, .data = elaboration},
                   routine->function.body);
}
