/* A build step: cuts the runtime's bitcode down to the RT_FAST functions, ready to be inlined. */
#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/Core.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned kind_of(const char *attribute)
{
    return LLVMGetEnumAttributeKindForName(attribute, strlen(attribute));
}

static bool has(LLVMValueRef function, const char *attribute)
{
    return LLVMGetEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, kind_of(attribute));
}

static void add(LLVMValueRef function, const char *attribute)
{
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(LLVMGetGlobalContext(), kind_of(attribute), 0));
}

/* Clang aligns arrays for vector instructions, which would have a handler realign its stack. */
static void align_to_words(LLVMValueRef function)
{
    for (LLVMValueRef step = LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function)); step;
         step = LLVMGetNextInstruction(step))
        if (LLVMIsAAllocaInst(step) && LLVMGetAlignment(step) > sizeof(uint64_t))
            LLVMSetAlignment(step, sizeof(uint64_t));
}

static void trim(LLVMModuleRef module)
{
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
         function = LLVMGetNextFunction(function)) {
        if (LLVMIsDeclaration(function))
            continue;
        if (has(function, "hot") || LLVMGetLinkage(function) == LLVMInternalLinkage) {
            add(function, "alwaysinline");
            align_to_words(function);
            continue;
        }
        /* The passes turn these into declarations. */
        LLVMSetLinkage(function, LLVMAvailableExternallyLinkage);
        if (has(function, "noinline"))
            add(function, "cold");
    }
    for (LLVMValueRef global = LLVMGetFirstGlobal(module); global;
         global = LLVMGetNextGlobal(global))
        if (LLVMGetLinkage(global) == LLVMExternalLinkage)
            LLVMSetLinkage(global, LLVMAvailableExternallyLinkage);
}

int main(int argc, char **argv)
{
    LLVMMemoryBufferRef input = NULL;
    LLVMModuleRef module = NULL;
    char *message = NULL;
    if (argc != 3 || LLVMCreateMemoryBufferWithContentsOfFile(argv[1], &input, &message) ||
        LLVMParseBitcode2(input, &module)) {
        fprintf(stderr, "usage: trim IN.bc OUT.bc\n");
        return EXIT_FAILURE;
    }
    trim(module);
    const char *passes =
        "elim-avail-extern,globaldce,function(lower-expect,sroa),always-inline,"
        "function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>),globaldce";
    return LLVMRunPasses(module, passes, NULL, LLVMCreatePassBuilderOptions()) ||
           LLVMWriteBitcodeToFile(module, argv[2]);
}
