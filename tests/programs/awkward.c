/* Sites that are hard to patch or to read. It exits with 0 only if nothing was disturbed. */
#include <stdio.h>

/* What <sys/sdt.h> emits, with operands as given. */
#define MARK(name, operands)                                                        \
    "990: nop\n"                                                                    \
    ".pushsection .note.stapsdt, \"\", \"note\"\n"                                  \
    ".balign 4\n .4byte 8, 992f - 991f, 3\n .asciz \"stapsdt\"\n"                   \
    "991: .8byte 990b, 0, 0\n .asciz \"awkward\", \"" name "\", \"" operands "\"\n" \
    "992: .balign 4\n .popsection\n"
#define FUNCTION(name, body)                                                          \
    ".globl " #name "\n .type " #name ", @function\n" #name ":\n" body ".size " #name \
    ", . - " #name "\n"

const unsigned short narrow[] = u"a\u00e9\u20ac\U0001f600";
const unsigned wide[] = U"a\u00e9\u20ac\U0001f600";
long table[] = {11, -22, 33, 0x1122334455667788};

_Thread_local int own[] = {42, 43, 44};
_Thread_local char other_own;

long computed(long n), operands(void), flags(long a, long b), red_zone(void), joined(long taken),
    adjacent(void);
long count_down(long n), push_then_loop(long n), tiny(long n), calls_first(void), switched(long n);

/* clang-format off */
__asm__(".text\n.balign 16\n"
    FUNCTION(operands,
        "lea table(%rip), %rdi\n mov $2, %esi\n mov $0xffff80fe, %eax\n xor %r9d, %r9d\n"
        "movq 24(%rdi), %xmm9\n pushq $-5\n"
        MARK("registers", "-1@%al 1@%ah -2@%ax 4@%eax -4@%eax 8@%rsi 8f@%xmm9 %rsi")
        MARK("constants", "-4@$-7 1@$255 8@$0x10")
        MARK("memory", "-8@8(%rdi) 8@(%rdi,%rsi,8) -4@-8(%rdi, %rsi, 8) 8@table(%rip) -8@table+8(%rip) 2@24+table(%rip) -8@(%rsp)")
        MARK("own", "-4@%fs:own@tpoff -4@%fs:4+own@tpoff -4@%fs:own@tpoff(,%rsi,4)")
        MARK("text", "8@$narrow 8@$wide")
        MARK("broken", "8@%rsi 8@%nonsense 8@8(%r9)")
        "pop %rax\n ret\n")
    FUNCTION(flags,
        "xor %eax, %eax\n cmp %rsi, %rdi\n" MARK("flags", "") "setl %al\n"
        "add %rsi, %rdi\n" MARK("flags", "") "adc $0, %rax\n"
        "std\n" MARK("flags", "") "pushf\n cld\n pop %rdx\n and $0x400, %edx\n add %rdx, %rax\n ret\n")
    FUNCTION(red_zone,
        "mov $-16, %rcx\n 1: mov %rcx, (%rsp,%rcx,8)\n inc %rcx\n jnz 1b\n"
        "mov $0, %eax\n" MARK("red_zone", "8@%rax") "mov $-16, %rcx\n"
        "2: add (%rsp,%rcx,8), %rax\n inc %rcx\n jnz 2b\n ret\n")
    FUNCTION(joined,
        "mov $1, %eax\n test %edi, %edi\n jnz 1f\n jmp 2f\n"
        "1:" MARK("joined", "8@%rax") "2: add $40, %rax\n inc %rax\n ret\n")
    FUNCTION(adjacent,
        MARK("adjacent", "8@$1") MARK("adjacent", "8@$2") "mov $3, %eax\n ret\n")
    FUNCTION(count_down, "1: sub $1, %rdi\n add $0, %rdi\n jg 1b\n lea 7(%rdi), %rax\n ret\n")
    FUNCTION(push_then_loop, "push %rbx\n 1: sub $1, %rdi\n jg 1b\n pop %rbx\n lea 8(%rdi), %rax\n ret\n")
    ".balign 16\n"
    FUNCTION(tiny, "mov %edi, %eax\n ret\n")
    FUNCTION(calls_first, "call .Lwho_called\n 1: lea 1b(%rip), %rdx\n sub %rdx, %rax\n ret\n .Lwho_called: mov (%rsp), %rax\n ret\n")
    ".balign 32\n"
    FUNCTION(switched,
        "lea 3f(%rip), %rdx\n movslq (%rdx,%rdi,4), %rax\n add %rax, %rdx\n xor %eax, %eax\n jmp *%rdx\n"
        "1:" MARK("switched", "") "inc %eax\n 2: inc %eax\n ret\n"
        ".pushsection .rodata\n .balign 4\n 3: .long 1b - 3b, 2b - 3b\n .popsection\n")
    ".balign 32\n"
    FUNCTION(computed,
        "lea 3f(%rip), %rdx\n movslq (%rdx,%rdi,4), %rax\n lea 1f(%rip), %rdx\n add %rax, %rdx\n"
        "xor %eax, %eax\n jmp *%rdx\n 1:" MARK("computed", "") "inc %eax\n 2: inc %eax\n ret\n"
        ".pushsection .rodata\n .balign 4\n 3: .long 0, 2b - 1b, 1 << 30\n .popsection\n")
    ".balign 32\n"
    FUNCTION(impossible, "ud2\n"));
/* clang-format on */

#define CHECK(call, expected) (failures += (call) != (expected) && printf("%s is wrong\n", #call))

int main(void)
{
    int failures = 0;
    CHECK(operands(), -5);
    CHECK(flags(1, 2), 0x401);
    CHECK(flags(-1, -2), 0x401);
    CHECK(flags(2, 1), 0x400);
    CHECK(red_zone(), -136);
    CHECK(joined(0) + joined(1) + joined(0), 126);
    CHECK(adjacent(), 3);
    CHECK(count_down(5), 7);
    CHECK(push_then_loop(5), 8);
    CHECK(tiny(9), 9);
    CHECK(calls_first(), 0);
    CHECK(switched(0) + switched(1) + switched(1), 4);
    CHECK(computed(0) + computed(1), 3);
    return failures;
}
