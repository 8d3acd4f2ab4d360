/* Part of the runtime. */
#include "runtime/hit.h"

/* The old stack pointer waits on the new stack; r11 is the one register that need not be kept. */
__attribute__((naked)) uint64_t rt_on_own_stack(void)
{
    __asm__("mov %%rsp, %%r11\n"
            "cmpq $0, %%gs:%c0\n"
            "cmovne %%gs:%c0, %%rsp\n"
            ".irp register, r11, rdi, rsi, rdx, rcx, r8, r9, r10\n"
            "    push %%\\register\n"
            ".endr\n"
            ".set argument, %c1\n"
            ".irp register, rdi, rsi, rdx, rcx, r8\n"
            "    mov %%gs:argument, %%\\register\n"
            "    .set argument, argument + 8\n"
            ".endr\n"
            "call *%%gs:argument\n"
            ".irp register, r10, r9, r8, rcx, rdx, rsi, rdi, rsp\n"
            "    pop %%\\register\n"
            ".endr\n"
            "ret"
            :
            : "i"(offsetof(struct rt_context, stack_top)), "i"(offsetof(struct rt_context, call)));
}
