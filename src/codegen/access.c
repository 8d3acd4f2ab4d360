/* Reads and changes of variables. */
#include "codegen/lower.h"

/* A scalar or an entry, with its keys evaluated. */
struct cell {
    const struct variable *variable;
    LLVMValueRef keys;
    struct span span;
};

LLVMValueRef describe_variable(struct unit *unit, const struct variable *variable)
{
    LLVMValueRef *description = &unit->descriptions[variable->index];
    if (!*description)
        *description =
            bytes_constant(unit, &unit->code->layout.variables[unit->place][variable->index],
                           sizeof(struct rt_variable));
    return *description;
}

LLVMValueRef describe_query(const struct unit *unit, const struct access *access,
                            struct rt_query query)
{
    VEC_EACH (key, &access->keys)
        query.fixed_keys |= (uint32_t)(key != NULL) << key_index;
    return bytes_constant(unit, &query, sizeof query);
}

/* Either of the two further arguments may be NULL. */
static LLVMValueRef operate(struct lowering *lowering, const char *name, const struct cell *cell,
                            LLVMValueRef first, LLVMValueRef second)
{
    LLVMValueRef arguments[] = {lowering->context,
                                describe_variable(lowering->unit, cell->variable), cell->keys,
                                first, second};
    LLVMValueRef result =
        call_runtime_with(lowering->unit, name, arguments, 3 + (first != NULL) + (second != NULL));
    check_fault(lowering, cell->span);
    return result;
}

static LLVMValueRef load(struct lowering *lowering, const struct cell *cell)
{
    if (cell->variable->is_global)
        return operate(lowering, "load", cell, NULL, NULL);
    return load_word(lowering->unit, lowering->locals[cell->variable->index]);
}

static void store(struct lowering *lowering, const struct cell *cell, LLVMValueRef value)
{
    if (cell->variable->is_global)
        operate(lowering, "store", cell, value, NULL);
    else
        LLVMBuildStore(lowering->unit->builder, value, lowering->locals[cell->variable->index]);
}

void store_scalar(struct lowering *lowering, const struct variable *variable, LLVMValueRef value,
                  struct span span)
{
    if (variable)
        store(lowering, &(struct cell){variable, LLVMConstNull(lowering->unit->pointer), span},
              value);
}

static LLVMValueRef assign(struct lowering *lowering, const struct expr *expr,
                           const struct cell *cell, LLVMValueRef value)
{
    LLVMBuilderRef builder = lowering->unit->builder;
    enum binary_op op = expr->state.op;
    if (cell->variable->is_global && (op == OP_ADD || op == OP_SUBTRACT)) {
        LLVMValueRef amount = op == OP_ADD ? value : LLVMBuildNeg(builder, value, "");
        LLVMValueRef sum = operate(lowering, "add", cell, amount, NULL);
        return expr->state.gives_old_value ? LLVMBuildSub(builder, sum, amount, "") : sum;
    }
    LLVMValueRef old = op == OP_NONE ? NULL : load(lowering, cell);
    if (old)
        value = lower_binary(lowering, op, cell->variable->type, old, value, expr->span);
    store(lowering, cell, value);
    return expr->state.gives_old_value ? old : value;
}

LLVMValueRef lower_access(struct lowering *lowering, const struct expr *expr)
{
    const struct unit *unit = lowering->unit;
    const struct access *access = &expr->state.access;
    struct cell cell = {access->variable, lower_array(lowering, &access->keys), expr->span};
    LLVMValueRef value =
        expr->state.value ? lower_expr(lowering, expr->state.value) : word_constant(unit, 0);
    switch (expr->kind) {
    case EXPR_ASSIGN:
        return assign(lowering, expr, &cell, value);
    case EXPR_SAMPLE:
        operate(lowering, "sample", &cell, value, NULL);
        return value;
    case EXPR_CONTAINS:
        if (access_is_slice(access))
            return operate(lowering, "contains_any", &cell,
                           describe_query(unit, access, (struct rt_query){0}), NULL);
        return operate(lowering, "contains", &cell, NULL, NULL);
    case EXPR_EXTRACT:
        return operate(lowering, "extract", &cell, word_constant(unit, expr->state.extractor),
                       value);
    default:
        return load(lowering, &cell);
    }
}

void lower_delete(struct lowering *lowering, const struct access *access, struct span span)
{
    struct cell cell = {access->variable, lower_array(lowering, &access->keys), span};
    if (!access->variable->is_global)
        store(lowering, &cell, word_constant(lowering->unit, 0));
    else if (access_is_slice(access))
        operate(lowering, "delete_all", &cell,
                describe_query(lowering->unit, access, (struct rt_query){0}), NULL);
    else
        operate(lowering, "delete", &cell, NULL, NULL);
}
