/*
 * Lowers the typed tree to LLVM IR. Every value is an i64, and every function starts with the same
 * three parameters: the context, the frame and the depth of calls.
 */
#pragma once

#include "codegen/code.h"

#include <llvm-c/Core.h>

/* Code for one place in one module. A script function is lowered once for each that calls it. */
struct unit {
    const struct program *program;
    const struct state_plan *plan;
    struct code *code;
    enum place place;
    bool is_tuned;

    LLVMContextRef llvm;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMTypeRef word, pointer;

    LLVMValueRef *functions;    /* by function index */
    LLVMValueRef *descriptions; /* by global index */
    LLVMValueRef site_texts[SITE_TEXT_COUNT];
    function_list unlowered;
};

/* One function being lowered. */
struct lowering {
    struct unit *unit;
    const struct effects *effects;
    bool in_library;
    LLVMValueRef function, context, frame, depth;
    LLVMBasicBlockRef prologue;

    LLVMValueRef *locals;
    LLVMValueRef strings; /* the string locals and then the result, as one array */
    size_t string_count;
    LLVMValueRef result, mark, outer_loops;

    LLVMBasicBlockRef on_break, on_continue, on_return, on_fault;
    unsigned foreach_depth;
};

/* build.c */
void unit_init(struct unit *unit, LLVMModuleRef module);
/* Gives a function the attributes of all code that may run in a target. */
void restrict_function(const struct unit *unit, LLVMValueRef function);
void add_attribute(const struct unit *unit, LLVMValueRef function, const char *name);
LLVMValueRef word_constant(const struct unit *unit, uint64_t value);
LLVMValueRef bytes_constant(const struct unit *unit, const void *bytes, size_t size);
LLVMValueRef string_constant(const struct unit *unit, struct text text);
/* Calls rt_NAME. Pointers and words are passed alike, and the result is a word. */
LLVMValueRef call_runtime_with(const struct unit *unit, const char *name, LLVMValueRef *arguments,
                               size_t count);
#define CALL_RUNTIME(unit, name, ...)                            \
    call_runtime_with(unit, name, (LLVMValueRef[]){__VA_ARGS__}, \
                      sizeof(LLVMValueRef[]){__VA_ARGS__} / sizeof(LLVMValueRef))
LLVMValueRef convert_value(const struct unit *unit, LLVMValueRef value, LLVMTypeRef type);
LLVMValueRef word_address(const struct unit *unit, LLVMValueRef array, uint64_t index);
LLVMValueRef load_word(const struct unit *unit, LLVMValueRef address);
LLVMValueRef is_nonzero(const struct unit *unit, LLVMValueRef value);
LLVMValueRef load_context(const struct lowering *lowering, size_t offset, size_t size);
#define LOAD_CONTEXT(lowering, field)                          \
    load_context(lowering, offsetof(struct rt_context, field), \
                 sizeof((struct rt_context *)0)->field)
LLVMBasicBlockRef new_block(const struct lowering *lowering);
/* Ends the current block with a jump to `to`, and goes on in `next`. */
void jump(const struct lowering *lowering, LLVMBasicBlockRef to, LLVMBasicBlockRef next);
LLVMValueRef new_words(const struct lowering *lowering, size_t count);
/* Leaves for the innermost `catch` if the last operation failed. */
void check_fault(const struct lowering *lowering, struct span span);

/* expr.c */
LLVMValueRef lower_expr(struct lowering *lowering, const struct expr *expr);
LLVMValueRef lower_binary(struct lowering *lowering, enum binary_op op, enum type operands,
                          LLVMValueRef left, LLVMValueRef right, struct span span);
/* Evaluates the expressions into a new array. A NULL one leaves a 0. */
LLVMValueRef lower_array(struct lowering *lowering, const expr_list *exprs);

/* access.c */
LLVMValueRef describe_variable(struct unit *unit, const struct variable *variable);
LLVMValueRef describe_query(const struct unit *unit, const struct access *access,
                            struct rt_query query);
LLVMValueRef lower_access(struct lowering *lowering, const struct expr *expr);
void lower_delete(struct lowering *lowering, const struct access *access, struct span span);
/* Does nothing if `variable` is NULL. */
void store_scalar(struct lowering *lowering, const struct variable *variable, LLVMValueRef value,
                  struct span span);

/* stmt.c */
void lower_stmt(struct lowering *lowering, const struct stmt *stmt);
/* Frees the strings that only finished work has used. */
void compact_strings(const struct lowering *lowering);
void end_foreach_loops(const struct lowering *lowering, unsigned depth);

/* function.c */
LLVMValueRef declare_function(struct unit *unit, const struct function *function);
const char *handler_symbol(struct arena *arena, const struct handler *handler);
/* Adds the handler, its entry point and all that it calls. */
void lower_handler(struct unit *unit, const struct handler *handler);
