#include "codegen/lower.h"

#include "runtime/record.h"

#include <string.h>

static LLVMValueRef lower_comparison(struct lowering *lowering, enum binary_op op,
                                     enum type operands, LLVMValueRef left, LLVMValueRef right)
{
    static const LLVMIntPredicate predicates[] = {
        [OP_EQUAL] = LLVMIntEQ,       [OP_NOT_EQUAL] = LLVMIntNE, [OP_LESS] = LLVMIntSLT,
        [OP_LESS_EQUAL] = LLVMIntSLE, [OP_GREATER] = LLVMIntSGT,  [OP_GREATER_EQUAL] = LLVMIntSGE,
    };
    const struct unit *unit = lowering->unit;
    if (operands == TYPE_STRING) {
        bool orders = op != OP_EQUAL && op != OP_NOT_EQUAL;
        left = CALL_RUNTIME(unit, orders ? "compare" : "equal", lowering->context, left, right);
        right = word_constant(unit, !orders);
    }
    return convert_value(unit, LLVMBuildICmp(unit->builder, predicates[op], left, right, ""),
                         unit->word);
}

LLVMValueRef lower_binary(struct lowering *lowering, enum binary_op op, enum type operands,
                          LLVMValueRef left, LLVMValueRef right, struct span span)
{
    static const LLVMOpcode opcodes[] = {
        [OP_ADD] = LLVMAdd,
        [OP_SUBTRACT] = LLVMSub,
        [OP_MULTIPLY] = LLVMMul,
        [OP_DIVIDE] = LLVMSDiv,
        [OP_REMAINDER] = LLVMSRem,
        [OP_BIT_AND] = LLVMAnd,
        [OP_BIT_OR] = LLVMOr,
        [OP_BIT_XOR] = LLVMXor,
        [OP_SHIFT_LEFT] = LLVMShl,
        [OP_SHIFT_RIGHT] = LLVMAShr,
        [OP_SHIFT_RIGHT_UNSIGNED] = LLVMLShr,
    };
    const struct unit *unit = lowering->unit;
    if (op >= OP_EQUAL)
        return lower_comparison(lowering, op, operands, left, right);
    bool safe_divisor = LLVMIsAConstantInt(right) && LLVMConstIntGetSExtValue(right) > 0;
    if (op == OP_CONCATENATE || ((op == OP_DIVIDE || op == OP_REMAINDER) && !safe_divisor)) {
        const char *name = op == OP_CONCATENATE ? "concatenate"
                           : op == OP_DIVIDE    ? "divide"
                                                : "remainder";
        LLVMValueRef result = CALL_RUNTIME(unit, name, lowering->context, left, right);
        check_fault(lowering, span);
        return result;
    }
    if (op >= OP_SHIFT_LEFT)
        right = LLVMBuildAnd(unit->builder, right, word_constant(unit, 63), "");
    return LLVMBuildBinOp(unit->builder, opcodes[op], left, right, "");
}

/* `a && b` is `a ? b != 0 : 0`, and `a || b` is `a ? 1 : b != 0`; a NULL arm is that constant. */
static LLVMValueRef lower_choice(struct lowering *lowering, const struct expr *test,
                                 const struct expr *then, const struct expr *otherwise)
{
    const struct unit *unit = lowering->unit;
    LLVMValueRef condition = is_nonzero(unit, lower_expr(lowering, test));
    LLVMBasicBlockRef blocks[] = {new_block(lowering), new_block(lowering)},
                      join = new_block(lowering);
    LLVMBuildCondBr(unit->builder, condition, blocks[0], blocks[1]);
    LLVMValueRef values[2];
    for (size_t i = 0; i < 2; i++) {
        const struct expr *arm = i ? otherwise : then;
        LLVMPositionBuilderAtEnd(unit->builder, blocks[i]);
        values[i] = arm ? lower_expr(lowering, arm) : word_constant(unit, !i);
        if (!then || !otherwise)
            values[i] = convert_value(unit, is_nonzero(unit, values[i]), unit->word);
        blocks[i] = LLVMGetInsertBlock(unit->builder);
        jump(lowering, join, join);
    }
    LLVMValueRef result = LLVMBuildPhi(unit->builder, unit->word, "");
    LLVMAddIncoming(result, values, blocks, 2);
    return result;
}

LLVMValueRef lower_array(struct lowering *lowering, const expr_list *exprs)
{
    const struct unit *unit = lowering->unit;
    if (!exprs->count)
        return LLVMConstNull(unit->pointer);
    LLVMValueRef array = new_words(lowering, exprs->count);
    VEC_EACH (expr, exprs) {
        LLVMValueRef value = expr ? lower_expr(lowering, expr) : word_constant(unit, 0);
        LLVMBuildStore(unit->builder, value, word_address(unit, array, expr_index));
    }
    return array;
}

static LLVMValueRef lower_call(struct lowering *lowering, const struct expr *call)
{
    struct unit *unit = lowering->unit;
    g_autoptr(GPtrArray) arguments = g_ptr_array_new();
    g_ptr_array_add(arguments, lowering->context);
    if (call->kind == EXPR_CALL) {
        g_ptr_array_add(arguments, lowering->frame);
        g_ptr_array_add(arguments, lowering->depth);
    }
    VEC_EACH (argument, &call->call.arguments)
        g_ptr_array_add(arguments, lower_expr(lowering, argument));

    LLVMValueRef result, *values = (LLVMValueRef *)arguments->pdata;
    if (call->kind == EXPR_CALL) {
        LLVMValueRef callee = declare_function(unit, call->call.function);
        result = LLVMBuildCall2(unit->builder, LLVMGlobalGetValueType(callee), callee, values,
                                arguments->len, "");
    } else {
        result = call_runtime_with(unit, call->call.builtin->name, values, arguments->len);
    }
    if (call->kind == EXPR_CALL || call->call.builtin->traits & BUILTIN_FAILS)
        check_fault(lowering, call->span);
    return result;
}

static LLVMValueRef lower_format(struct lowering *lowering, const struct expr *expr)
{
    const struct unit *unit = lowering->unit;
    const expr_list *arguments = &expr->call.arguments;
    LLVMValueRef values = lower_array(lowering, arguments);
    if (expr->type == TYPE_STRING) {
        LLVMValueRef text = CALL_RUNTIME(unit, "sprintf", lowering->context,
                                         string_constant(unit, expr->call.format), values);
        check_fault(lowering, expr->span);
        return text;
    }
    char *signature = arena_alloc(unit->program->arena, arguments->count + 1);
    VEC_EACH (argument, arguments)
        signature[argument_index] =
            argument->type == TYPE_STRING ? RT_SIGNATURE_STRING : RT_SIGNATURE_LONG;
    LLVMValueRef number = word_constant(unit, RT_RECORD_PRINT + unit->code->prints.count);
    VEC_PUSH(unit->program->arena, &unit->code->prints,
             (struct print){expr->call.format, signature});
    return CALL_RUNTIME(unit, "record", lowering->context, number, values,
                        string_constant(unit, (struct text){signature, arguments->count}));
}

/* A word for each site, which is its string once the table's address has been added. */
static LLVMValueRef site_text_table(struct unit *unit, enum site_text which)
{
    if (unit->site_texts[which])
        return unit->site_texts[which];
    const site_list *sites = &unit->program->sites;
    g_autoptr(GString) table =
        g_string_set_size(g_string_new(""), sites->count * sizeof(rt_string));
    VEC_EACH (site, sites) {
        const char *text = site->texts[which] ? site->texts[which] : "";
        size_t length = MIN(strlen(text), unit->program->limits.max_string);
        ((rt_string *)table->str)[site->index] = rt_string_at(table->len, length);
        g_string_append_len(table, text, (gssize)length);
    }
    return unit->site_texts[which] = bytes_constant(unit, table->str, table->len);
}

static LLVMValueRef lower_site_text(struct lowering *lowering, enum site_text which)
{
    struct unit *unit = lowering->unit;
    LLVMValueRef table = site_text_table(unit, which);
    LLVMValueRef site = load_word(unit, word_address(unit, lowering->frame, RT_FRAME_SITE));
    LLVMValueRef relative =
        load_word(unit, LLVMBuildGEP2(unit->builder, unit->word, table, &site, 1, ""));
    LLVMValueRef base = LLVMBuildShl(unit->builder, convert_value(unit, table, unit->word),
                                     word_constant(unit, RT_LENGTH_BITS), "");
    return LLVMBuildAdd(unit->builder, base, relative, "");
}

LLVMValueRef lower_expr(struct lowering *lowering, const struct expr *expr)
{
    const struct unit *unit = lowering->unit;
    switch (expr->kind) {
    case EXPR_NUMBER:
        return word_constant(unit, (uint64_t)expr->number);
    case EXPR_STRING:
        return string_constant(unit, expr->string);
    case EXPR_BINARY: {
        const struct expr *left = expr->binary.left, *right = expr->binary.right;
        if (expr->binary.op == OP_AND)
            return lower_choice(lowering, left, right, NULL);
        if (expr->binary.op == OP_OR)
            return lower_choice(lowering, left, NULL, right);
        LLVMValueRef first = lower_expr(lowering, left);
        return lower_binary(lowering, expr->binary.op, left->type, first,
                            lower_expr(lowering, right), expr->span);
    }
    case EXPR_CONDITIONAL:
        return lower_choice(lowering, expr->conditional.test, expr->conditional.then,
                            expr->conditional.otherwise);
    case EXPR_CALL:
    case EXPR_BUILTIN:
        return lower_call(lowering, expr);
    case EXPR_FORMAT:
        return lower_format(lowering, expr);
    case EXPR_FRAME:
        return load_word(unit, word_address(unit, lowering->frame, expr->slot));
    case EXPR_SITE_TEXT:
        return lower_site_text(lowering, expr->site_text);
    default:
        return lower_access(lowering, expr);
    }
}
