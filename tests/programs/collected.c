/* Boehm's collector stops a thread with a signal, and scans its stack from where that landed. */
#define GC_THREADS

#include <gc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/sdt.h>

enum {
    COLLECTIONS = 300,
};

static atomic_long hits;
static atomic_bool done;

static void *hit(void *unused)
{
    for (; !done; hits++)
        STAP_PROBE1(collected, tick, (long)hits);
    return unused;
}

int main(void)
{
    GC_INIT();
    pthread_t thread;
    pthread_create(&thread, NULL, hit, NULL);
    for (long i = 0, seen = 0; i < COLLECTIONS; i++, seen = hits) {
        while (hits == seen)
            continue;
        GC_gcollect();
    }
    done = 1;
    pthread_join(thread, NULL);
    printf("n=%ld\n", (long)hits);
    return 0;
}
