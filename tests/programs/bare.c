/* No libc and no thread-local storage: ten hits, and then exit. */
#include <sys/sdt.h>

void begin(void);

void begin(void)
{
    for (int i = 0; i < 10; i++)
        STAP_PROBE1(bare, tick, i);
    __asm__ volatile("syscall" : : "a"(60), "D"(0));
}
