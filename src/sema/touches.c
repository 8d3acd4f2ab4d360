/* Runs the handler in the abstract, with value numbers for values, following each call. */
#include "sema/touches.h"

#include <inttypes.h>

struct walker {
    struct arena *arena;
    struct touches *touches;
    GHashTable *numbers; /* by a description of the computation */
    value_number last_number;

    /* In a handler too large to follow, each function is walked once, knowing nothing. */
    GHashTable *put_off;
    function_list to_walk;

    value_number *locals;
    const struct region *region;
    size_t statement;
    unsigned loops, tries;
};

static value_number walk_expr(struct walker *walker, const struct expr *expr, bool used);
static void walk_stmt(struct walker *walker, const struct stmt *stmt);

static value_number fresh(struct walker *walker)
{
    return walker->loops ? VALUE_VARIES : ++walker->last_number;
}

G_GNUC_PRINTF(2, 3) static value_number number_of(struct walker *walker, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *description = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    value_number number = GPOINTER_TO_UINT(g_hash_table_lookup(walker->numbers, description));
    if (!number)
        number = ++walker->last_number;
    g_hash_table_insert(walker->numbers, description, GUINT_TO_POINTER(number));
    return number;
}

static value_number combine(struct walker *walker, value_number left, value_number right)
{
    return left && right ? number_of(walker, "%u,%u", left, right) : VALUE_VARIES;
}

static void note_effect(struct walker *walker)
{
    walker->touches->first_effect = MIN(walker->touches->first_effect, walker->statement);
}

static struct touch walk_keys(struct walker *walker, const struct access *access, struct span span)
{
    struct touch touch = {.variable = access->variable, .span = span};
    VEC_EACH (key, &access->keys)
        touch.keys[key_index] = key ? walk_expr(walker, key, true) : VALUE_VARIES;
    return touch;
}

/* `value` is what a local holds afterwards. */
static void add_touch(struct walker *walker, struct touch touch, enum use use, value_number value)
{
    if (!touch.variable->is_global) {
        walker->locals[touch.variable->index] = value;
        return;
    }
    touch.use = use;
    touch.region = walker->region;
    touch.statement = walker->statement;
    touch.in_loop = walker->loops;
    touch.in_try = walker->tries;
    VEC_PUSH(walker->arena, &walker->touches->list, touch);
    if (use != USE_READ)
        note_effect(walker);
}

static void assign_scalar(struct walker *walker, const struct variable *variable, struct span span)
{
    if (variable)
        add_touch(walker, (struct touch){.variable = variable, .span = span}, USE_WRITE,
                  fresh(walker));
}

static void forget(struct walker *walker, const struct variable *variable)
{
    if (variable && !variable->is_global)
        walker->locals[variable->index] = fresh(walker);
}

static void forget_in_expr(void *walker, const struct expr *expr)
{
    if (expr->kind == EXPR_ASSIGN)
        forget(walker, expr->state.access.variable);
}

static void forget_in_stmt(void *walker, const struct stmt *stmt)
{
    if (stmt->kind == STMT_DELETE)
        forget(walker, stmt->deleted.variable);
    if (stmt->kind == STMT_TRY)
        forget(walker, stmt->attempt.message);
    for (size_t key = 0; stmt->kind == STMT_FOREACH && key <= MAX_KEYS; key++)
        forget(walker, key < MAX_KEYS ? stmt->foreach->keys[key] : stmt->foreach->value);
}

static void forget_assigned(struct walker *walker, const struct stmt *stmt)
{
    visit_stmt(&(struct visitor){forget_in_expr, forget_in_stmt, walker}, stmt);
}

/* Walks code that may not run, or may stop half way. */
static void walk_maybe(struct walker *walker, const struct stmt *stmt)
{
    if (!stmt)
        return;
    const struct region *outer = walker->region;
    walker->region = ARENA_NEW(walker->arena, struct region, outer);
    walk_stmt(walker, stmt);
    walker->region = outer;
    forget_assigned(walker, stmt);
}

static void walk_maybe_expr(struct walker *walker, struct expr *expr, enum stmt_kind as)
{
    if (expr)
        walk_maybe(walker, &(struct stmt){.kind = as, .expr = expr});
}

static value_number walk_function(struct walker *walker, const struct function *function,
                                  const value_number *arguments)
{
    value_number *outer = walker->locals;
    g_autofree value_number *locals = g_new(value_number, function->locals.count + 1);
    for (size_t i = 0; i < function->locals.count; i++)
        locals[i] = arguments && i < function->parameter_count ? arguments[i] : fresh(walker);
    walker->locals = locals;
    value_number result = fresh(walker);
    const stmt_list *body = &function->body->block;
    if (body->count == 1 && body->items[0]->kind == STMT_RETURN && body->items[0]->expr)
        result = walk_expr(walker, body->items[0]->expr, true);
    else
        walk_maybe(walker, function->body);
    walker->locals = outer;
    return result;
}

static value_number walk_call(struct walker *walker, const struct expr *call)
{
    const expr_list *list = &call->call.arguments;
    g_autofree value_number *arguments = g_new0(value_number, list->count + 1);
    VEC_EACH (argument, list)
        arguments[argument_index] = walk_expr(walker, argument, true);

    if (call->kind == EXPR_CALL && !walker->put_off)
        return walk_function(walker, call->call.function, arguments);
    if (call->kind == EXPR_CALL && g_hash_table_add(walker->put_off, call->call.function))
        VEC_PUSH(walker->arena, &walker->to_walk, call->call.function);

    unsigned traits = call->kind == EXPR_BUILTIN ? call->call.builtin->traits : 0;
    if (!(traits & BUILTIN_PURE) && !(call->kind == EXPR_FORMAT && call->type == TYPE_STRING))
        note_effect(walker);
    if (traits & BUILTIN_THREAD_ID)
        return VALUE_THREAD_ID;
    if (!(traits & BUILTIN_STABLE))
        return fresh(walker);
    value_number number = number_of(walker, "%s()", call->call.builtin->name);
    for (size_t i = 0; i < list->count; i++)
        number = combine(walker, number, arguments[i]);
    return number;
}

static value_number walk_state(struct walker *walker, const struct expr *expr, bool used)
{
    const struct variable *variable = expr->state.access.variable;
    if (expr->kind == EXPR_LOAD && !variable->is_global)
        return walker->locals[variable->index];
    struct touch touch = walk_keys(walker, &expr->state.access, expr->span);
    value_number value = expr->state.value ? walk_expr(walker, expr->state.value, true) : 0;
    enum binary_op op = expr->state.op;
    enum use use = USE_READ;
    if (expr->kind == EXPR_SAMPLE)
        use = USE_ADD;
    else if (expr->kind == EXPR_ASSIGN)
        use = !used && (op == OP_ADD || op == OP_SUBTRACT) ? USE_ADD : USE_WRITE;
    if (expr->kind != EXPR_ASSIGN || op != OP_NONE)
        value = fresh(walker);
    add_touch(walker, touch, use, value);
    return expr->state.gives_old_value ? fresh(walker) : value;
}

static value_number walk_expr(struct walker *walker, const struct expr *expr, bool used)
{
    switch (expr->kind) {
    case EXPR_NUMBER:
        return number_of(walker, "#%" PRId64, expr->number);
    case EXPR_STRING:
        return number_of(walker, "\"%zu %.*s", expr->string.length, (int)expr->string.length,
                         expr->string.bytes);
    case EXPR_FRAME:
        return number_of(walker, "slot %d", expr->slot);
    case EXPR_SITE_TEXT:
        return number_of(walker, "text %d", expr->site_text);
    case EXPR_BINARY: {
        value_number left = walk_expr(walker, expr->binary.left, true);
        if (expr->binary.op == OP_AND || expr->binary.op == OP_OR) {
            walk_maybe_expr(walker, expr->binary.right, STMT_RETURN);
            return fresh(walker);
        }
        value_number both = combine(walker, left, walk_expr(walker, expr->binary.right, true));
        return combine(walker, number_of(walker, "op %d", expr->binary.op), both);
    }
    case EXPR_CONDITIONAL:
        walk_expr(walker, expr->conditional.test, true);
        walk_maybe_expr(walker, expr->conditional.then, used ? STMT_RETURN : STMT_EXPR);
        walk_maybe_expr(walker, expr->conditional.otherwise, used ? STMT_RETURN : STMT_EXPR);
        return fresh(walker);
    case EXPR_CALL:
    case EXPR_BUILTIN:
    case EXPR_FORMAT:
        return walk_call(walker, expr);
    default:
        return walk_state(walker, expr, used);
    }
}

static void walk_foreach(struct walker *walker, const struct stmt *stmt)
{
    const struct foreach *loop = stmt->foreach;
    struct touch touch = walk_keys(walker, &loop->access, stmt->span);
    if (loop->limit)
        walk_expr(walker, loop->limit, true);
    add_touch(walker, touch, loop->sort == RT_UNSORTED ? USE_READ : USE_WRITE, VALUE_VARIES);
    walker->loops++;
    forget_assigned(walker, stmt);
    for (size_t key = 0; key < MAX_KEYS; key++)
        assign_scalar(walker, loop->keys[key], stmt->span);
    assign_scalar(walker, loop->value, stmt->span);
    walk_maybe(walker, loop->body);
    walker->loops--;
}

static void walk_stmt(struct walker *walker, const struct stmt *stmt)
{
    switch (stmt->kind) {
    case STMT_EXPR:
    case STMT_RETURN:
        if (stmt->expr)
            walk_expr(walker, stmt->expr, stmt->kind == STMT_RETURN);
        break;
    case STMT_BLOCK:
        VEC_EACH (inner, &stmt->block)
            walk_stmt(walker, inner);
        break;
    case STMT_IF:
        walk_expr(walker, stmt->branch.test, true);
        walk_maybe(walker, stmt->branch.then);
        walk_maybe(walker, stmt->branch.otherwise);
        break;
    case STMT_LOOP:
        walker->loops++;
        forget_assigned(walker, stmt);
        walk_maybe_expr(walker, stmt->loop.test, STMT_RETURN);
        walk_maybe(walker, stmt->loop.body);
        walk_maybe_expr(walker, stmt->loop.step, STMT_EXPR);
        walker->loops--;
        break;
    case STMT_FOREACH:
        walk_foreach(walker, stmt);
        break;
    case STMT_DELETE:
        add_touch(walker, walk_keys(walker, &stmt->deleted, stmt->span), USE_WRITE, fresh(walker));
        break;
    case STMT_TRY:
        walker->tries++;
        walk_maybe(walker, stmt->attempt.body);
        walker->tries--;
        assign_scalar(walker, stmt->attempt.message, stmt->span);
        walk_maybe(walker, stmt->attempt.recovery);
        break;
    case STMT_BREAK:
    case STMT_CONTINUE:
        break;
    }
}

struct touches touches_find(struct arena *arena, const struct effects *effects,
                            const struct function *handler)
{
    struct touches touches = {.first_effect = handler->body->block.count};
    g_autoptr(GHashTable) numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) put_off = g_hash_table_new(NULL, NULL);
    struct walker walker = {
        .arena = arena,
        .touches = &touches,
        .numbers = numbers,
        .last_number = VALUE_THREAD_ID,
        .put_off = effects[handler->index].size > LARGEST_UNCHECKED_FUNCTION ? put_off : NULL,
        .locals = arena_alloc(arena, handler->locals.count * sizeof(value_number)),
    };
    VEC_EACH (local, &handler->locals)
        forget(&walker, local);
    VEC_EACH (stmt, &handler->body->block) {
        walker.statement = stmt_index;
        walk_stmt(&walker, stmt);
    }
    walker.loops = walker.tries = 1;
    walker.statement = touches.first_effect;
    VEC_EACH (function, &walker.to_walk)
        walk_function(&walker, function, NULL);
    return touches;
}

bool touch_precedes(const struct touch *earlier, const struct touch *later)
{
    const struct region *region = later->region;
    while (region && region != earlier->region)
        region = region->parent;
    return earlier < later && region == earlier->region;
}
