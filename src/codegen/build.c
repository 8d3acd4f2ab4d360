/* Small steps of building IR that all the lowering shares. */
#include "codegen/lower.h"

#include "runtime/text.h"

#include <string.h>

enum {
    MOST_RUNTIME_PARAMETERS = 6,
    LIKELY_WEIGHT = 2000,
};

void unit_init(struct unit *unit, LLVMModuleRef module)
{
    struct arena *arena = unit->program->arena;
    unit->module = module;
    unit->word = LLVMInt64TypeInContext(unit->llvm);
    unit->pointer = LLVMPointerTypeInContext(unit->llvm, 0);
    unit->functions = arena_alloc(arena, unit->program->functions.count * sizeof(LLVMValueRef));
    unit->descriptions = arena_alloc(arena, unit->program->globals.count * sizeof(LLVMValueRef));
}

void add_attribute(const struct unit *unit, LLVMValueRef function, const char *name)
{
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddAttributeAtIndex(
        function, LLVMAttributeFunctionIndex,
        kind ? LLVMCreateEnumAttribute(unit->llvm, kind, 0)
             : LLVMCreateStringAttribute(unit->llvm, name, (unsigned)strlen(name), "", 0));
}

void restrict_function(const struct unit *unit, LLVMValueRef function)
{
    add_attribute(unit, function, "nounwind");
    add_attribute(unit, function, "noredzone");
    add_attribute(unit, function, "no-builtins");
    LLVMAddTargetDependentFunctionAttr(function, "no-jump-tables", "true");
}

LLVMValueRef word_constant(const struct unit *unit, uint64_t value)
{
    return LLVMConstInt(unit->word, value, false);
}

LLVMValueRef bytes_constant(const struct unit *unit, const void *bytes, size_t size)
{
    LLVMValueRef value = LLVMConstStringInContext2(unit->llvm, bytes, size, true);
    LLVMValueRef global = LLVMAddGlobal(unit->module, LLVMTypeOf(value), "");
    LLVMSetInitializer(global, value);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetAlignment(global, sizeof(uint64_t));
    return global;
}

LLVMValueRef string_constant(const struct unit *unit, struct text text)
{
    if (!text.length)
        return word_constant(unit, 0);
    LLVMValueRef address =
        convert_value(unit, bytes_constant(unit, text.bytes, text.length), unit->word);
    LLVMValueRef shifted =
        LLVMBuildShl(unit->builder, address, word_constant(unit, RT_LENGTH_BITS), "");
    return LLVMBuildOr(unit->builder, shifted, word_constant(unit, text.length), "");
}

LLVMValueRef convert_value(const struct unit *unit, LLVMValueRef value, LLVMTypeRef type)
{
    if (LLVMTypeOf(value) == type)
        return value;
    if (type == unit->pointer)
        return LLVMBuildIntToPtr(unit->builder, value, type, "");
    if (LLVMTypeOf(value) == unit->pointer)
        return LLVMBuildPtrToInt(unit->builder, value, type, "");
    return LLVMBuildIntCast2(unit->builder, value, type, false, "");
}

/* The module of tuned handlers has the runtime's own declarations. Any other guesses them. */
static LLVMValueRef runtime_function(const struct unit *unit, const char *name,
                                     LLVMValueRef *arguments, size_t count)
{
    g_autofree char *symbol = g_strconcat("rt_", name, NULL);
    LLVMValueRef function = LLVMGetNamedFunction(unit->module, symbol);
    if (function)
        return function;
    LLVMTypeRef parameters[MOST_RUNTIME_PARAMETERS];
    for (size_t i = 0; i < count; i++)
        parameters[i] = LLVMTypeOf(arguments[i]);
    function = LLVMAddFunction(unit->module, symbol,
                               LLVMFunctionType(unit->word, parameters, (unsigned)count, false));
    LLVMSetVisibility(function, LLVMHiddenVisibility);
    return function;
}

LLVMValueRef call_runtime_with(const struct unit *unit, const char *name, LLVMValueRef *arguments,
                               size_t count)
{
    LLVMValueRef function = runtime_function(unit, name, arguments, count);
    LLVMTypeRef type = LLVMGlobalGetValueType(function), parameters[MOST_RUNTIME_PARAMETERS];
    g_assert(LLVMCountParamTypes(type) == count);
    LLVMGetParamTypes(type, parameters);
    for (size_t i = 0; i < count; i++)
        arguments[i] = convert_value(unit, arguments[i], parameters[i]);
    LLVMValueRef call =
        LLVMBuildCall2(unit->builder, type, function, arguments, (unsigned)count, "");
    LLVMSetInstructionCallConv(call, LLVMGetFunctionCallConv(function));
    if (LLVMGetTypeKind(LLVMGetReturnType(type)) == LLVMVoidTypeKind)
        return word_constant(unit, 0);
    return convert_value(unit, call, unit->word);
}

LLVMValueRef word_address(const struct unit *unit, LLVMValueRef array, uint64_t index)
{
    LLVMValueRef offset = word_constant(unit, index);
    return index ? LLVMBuildGEP2(unit->builder, unit->word, array, &offset, 1, "") : array;
}

LLVMValueRef load_word(const struct unit *unit, LLVMValueRef address)
{
    return LLVMBuildLoad2(unit->builder, unit->word, address, "");
}

LLVMValueRef is_nonzero(const struct unit *unit, LLVMValueRef value)
{
    return LLVMBuildIsNotNull(unit->builder, value, "");
}

LLVMValueRef load_context(const struct lowering *lowering, size_t offset, size_t size)
{
    const struct unit *unit = lowering->unit;
    LLVMValueRef index = word_constant(unit, offset);
    LLVMValueRef field = LLVMBuildGEP2(unit->builder, LLVMInt8TypeInContext(unit->llvm),
                                       lowering->context, &index, 1, "");
    return LLVMBuildLoad2(unit->builder, LLVMIntTypeInContext(unit->llvm, 8 * (unsigned)size),
                          field, "");
}

LLVMBasicBlockRef new_block(const struct lowering *lowering)
{
    return LLVMAppendBasicBlockInContext(lowering->unit->llvm, lowering->function, "");
}

void jump(const struct lowering *lowering, LLVMBasicBlockRef to, LLVMBasicBlockRef next)
{
    LLVMBuildBr(lowering->unit->builder, to);
    LLVMPositionBuilderAtEnd(lowering->unit->builder, next);
}

LLVMValueRef new_words(const struct lowering *lowering, size_t count)
{
    const struct unit *unit = lowering->unit;
    LLVMBasicBlockRef current = LLVMGetInsertBlock(unit->builder);
    LLVMPositionBuilderAtEnd(unit->builder, lowering->prologue);
    LLVMValueRef words =
        LLVMBuildAlloca(unit->builder, LLVMArrayType2(unit->word, MAX(count, 1)), "");
    LLVMPositionBuilderAtEnd(unit->builder, current);
    return words;
}

static void expect_false(const struct unit *unit, LLVMValueRef branch)
{
    LLVMTypeRef weight = LLVMInt32TypeInContext(unit->llvm);
    LLVMMetadataRef parts[] = {
        LLVMMDStringInContext2(unit->llvm, "branch_weights", strlen("branch_weights")),
        LLVMValueAsMetadata(LLVMConstInt(weight, 1, false)),
        LLVMValueAsMetadata(LLVMConstInt(weight, LIKELY_WEIGHT, false)),
    };
    LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(unit->llvm, "prof", strlen("prof")),
                    LLVMMetadataAsValue(
                        unit->llvm, LLVMMDNodeInContext2(unit->llvm, parts, G_N_ELEMENTS(parts))));
}

void check_fault(const struct lowering *lowering, struct span span)
{
    const struct unit *unit = lowering->unit;
    /* A fault in the library is reported at the script's call. */
    bool locates = span.source && !span.source->is_library;
    LLVMBasicBlockRef next = new_block(lowering);
    LLVMBasicBlockRef failed = locates ? new_block(lowering) : lowering->on_fault;
    LLVMValueRef branch = LLVMBuildCondBr(
        unit->builder, is_nonzero(unit, LOAD_CONTEXT(lowering, fault)), failed, next);
    if (unit->is_tuned)
        expect_false(unit, branch);
    if (locates) {
        LLVMPositionBuilderAtEnd(unit->builder, failed);
        CALL_RUNTIME(unit, "locate", lowering->context,
                     word_constant(unit, unit->code->locations.count));
        VEC_PUSH(unit->program->arena, &unit->code->locations, span);
        LLVMBuildBr(unit->builder, lowering->on_fault);
    }
    LLVMPositionBuilderAtEnd(unit->builder, next);
}
