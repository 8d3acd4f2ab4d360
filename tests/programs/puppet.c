/*
 * A target that does what each line of its input says, and answers with a line. It counts its own
 * hits, over all its processes, so that a test can compare them with a script's count.
 */
#define _SDT_HAS_SEMAPHORES 1 /* NOLINT(bugprone-reserved-identifier): <sys/sdt.h> asks for it */

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_THREADS = 256,
    PAGE = 4096,
    KEYS = 8,
};

#define SEMAPHORE(name) \
    volatile unsigned short puppet_##name##_semaphore __attribute__((section(".probes")))
SEMAPHORE(tick);
SEMAPHORE(guarded);
SEMAPHORE(pointer);
SEMAPHORE(ids);

static struct {
    atomic_long hits, interrupted;
    atomic_int stop;
} *shared;
static pthread_t background[MOST_THREADS];
static long background_count;
static char *volatile page;
static char *own_path;

long work(long a, int b, unsigned c, const char *d, long e, long f, long g, long h);

__attribute__((noinline)) long work(long a, int b, unsigned c, const char *d, long e, long f,
                                    long g, long h)
{
    __asm__ volatile("" ::: "memory");
    return a + b + c + d[0] + e + f + g + h;
}

static void *hit(void *count)
{
    for (long i = 0; i < (long)count; i++)
        STAP_PROBE2(puppet, tick, i % KEYS, i);
    shared->hits += (long)count;
    return NULL;
}

static void point_at(const void *address)
{
    STAP_PROBE1(puppet, pointer, address);
}

static void *spin(void *unused)
{
    while (!shared->stop)
        hit((void *)KEYS);
    return unused;
}

static void *point_for_ever(void *unused)
{
    while (!shared->stop) {
        point_at(page);
        shared->hits++;
    }
    return unused;
}

static void *sleep_in_epoll(void *unused)
{
    int fd = epoll_create1(0);
    while (!shared->stop)
        shared->interrupted += epoll_wait(fd, &(struct epoll_event){0}, 1, 200) < 0;
    return unused;
}

static void *sleep_in_sigwait(void *unused)
{
    sigset_t none;
    sigemptyset(&none);
    while (!shared->stop)
        shared->interrupted +=
            sigtimedwait(&none, NULL, &(struct timespec){0, 200000000}) < 0 && errno != EAGAIN;
    return unused;
}

static void *sleep_in_nanosleep(void *unused)
{
    while (!shared->stop)
        shared->interrupted += syscall(SYS_nanosleep, &(struct timespec){0, 200000000}, NULL) != 0;
    return unused;
}

static void start(void *(*function)(void *), long count, long argument)
{
    for (long i = 0; i < count; i++)
        pthread_create(&background[background_count++], NULL, function, (void *)argument);
}

static void join_all(void)
{
    while (background_count)
        pthread_join(background[--background_count], NULL);
    shared->stop = 0;
}

static int reap_one(pid_t child)
{
    int status = 0;
    return waitpid(child, &status, 0) != child || status != 0;
}

static long reap(void)
{
    long failures = 0;
    for (int status; wait(&status) > 0;)
        failures += status != 0;
    return failures;
}

static long do_hit(long count, long threads)
{
    if (!threads)
        hit((void *)count);
    start(hit, threads, count);
    join_all();
    return shared->hits;
}

static long do_churn(long rounds, long threads)
{
    for (long i = 0; i < rounds; i++)
        do_hit(KEYS, threads);
    return shared->hits;
}

static long do_fork(long children, long count)
{
    for (long i = 0; i < children; i++) {
        if (fork() == 0) {
            do_hit(count, i % 2);
            _exit(0);
        }
        hit((void *)1);
        if (i % KEYS == 0 && reap())
            return -1;
    }
    return reap() ? -1 : shared->hits;
}

static long do_spawn(long children, long count)
{
    char text[32];
    snprintf(text, sizeof text, "%ld", count);
    for (long i = 0; i < children; i++)
        if (posix_spawn(&(pid_t){0}, own_path, NULL, NULL, (char *[]){own_path, text, NULL},
                        environ) ||
            reap())
            return -1;
    return shared->hits += children * count;
}

/* Leaves a child that hits until it is told to stop, and gives its id. */
static long do_child(long unused, long also_unused)
{
    (void)unused, (void)also_unused;
    pid_t child = fork();
    if (child == 0)
        _exit(spin(NULL) != NULL);
    return child;
}

static long do_spin(long threads, long sleepers)
{
    start(spin, threads, 0);
    start(sleep_in_epoll, sleepers, 0);
    start(sleep_in_sigwait, sleepers, 0);
    start(sleep_in_nanosleep, sleepers, 0);
    return 0;
}

static void *fork_for_ever(void *unused)
{
    while (!shared->stop) {
        pid_t child = fork();
        if (child == 0)
            _exit(hit((void *)KEYS) != NULL);
        shared->interrupted += reap_one(child);
    }
    return unused;
}

static void *spawn_for_ever(void *unused)
{
    for (pid_t child; !shared->stop;)
        shared->interrupted +=
            posix_spawn(&child, own_path, NULL, NULL, (char *[]){own_path, "3", NULL}, environ) ||
            reap_one(child);
    return unused;
}

static void *make_threads_for_ever(void *unused)
{
    for (pthread_t thread; !shared->stop;)
        shared->interrupted +=
            pthread_create(&thread, NULL, hit, (void *)KEYS) || pthread_join(thread, NULL);
    return unused;
}

static void hit_in_handler(int signal)
{
    (void)signal;
    hit((void *)1);
    usleep(20);
}

static void *signal_for_ever(void *unused)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = hit_in_handler, .sa_flags = SA_RESTART},
              NULL);
    while (!shared->stop) {
        pthread_kill(background[0], SIGUSR1);
        usleep(50);
    }
    return unused;
}

static void fork_in_handler(int signal)
{
    (void)signal;
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    shared->interrupted += reap_one(child);
}

static long do_fork_in_signal(long rounds, long unused)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = fork_in_handler}, NULL);
    start(spin, 1, 0);
    for (long i = 0; i < rounds; i++) {
        pthread_kill(background[0], SIGUSR1);
        usleep(1000);
    }
    return unused;
}

static void *exec_soon(void *unused)
{
    usleep(20000);
    execv(own_path, (char *[]){own_path, NULL});
    return unused;
}

/* Another thread starts the program afresh while this one is hitting. */
static long do_restart(long unused, long also_unused)
{
    start(exec_soon, 1, 0);
    puts("0");
    fflush(stdout);
    return spin(NULL) ? unused : also_unused;
}

static long do_shrink(long unused, long also_unused)
{
    char *first = (char *)sbrk(0) + PAGE - (long)sbrk(0) % PAGE;
    brk(first + 3L * PAGE + 16);
    point_at(first + 3L * PAGE);
    brk(first + 2L * PAGE - 16);
    point_at(first + 3L * PAGE);
    return unused + also_unused;
}

/* All that makes attaching hard, at once. */
static long do_storm(long with_signals, long unused)
{
    start(spin, 1, 0);
    start(fork_for_ever, 1, 0);
    start(spawn_for_ever, 1, 0);
    start(make_threads_for_ever, 1, 0);
    start(signal_for_ever, with_signals, 0);
    return unused;
}

static long do_stop(long unused, long also_unused)
{
    (void)unused, (void)also_unused;
    shared->stop = 1;
    while (background_count)
        pthread_join(background[--background_count], NULL);
    long failures = reap();
    shared->stop = 0;
    return failures || shared->interrupted ? -1 : shared->hits;
}

static long do_work(long count, long unused)
{
    long (*volatile function)(long, int, unsigned, const char *, long, long, long, long) = work;
    for (long i = 0; i < count; i++)
        unused += function(-1, -2, 4000000000U, "four", 5, 6, 7, -8);
    return unused;
}

static long do_guarded(long count, long unused)
{
    for (long i = 0; i < count; i++)
        if (puppet_guarded_semaphore)
            STAP_PROBE1(puppet, guarded, i + unused);
    return puppet_guarded_semaphore;
}

static long do_ids(long unused, long also_unused)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    STAP_PROBE4(puppet, ids, getpid(), gettid(), getppid(),
                now.tv_sec * 1000000 + now.tv_nsec / 1000);
    return unused + also_unused;
}

/* Points at text, at nothing, at text that runs off its page, and at pages that were readable. */
static long do_point(long repeats, long unused)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    char *pages = mmap(NULL, 2L * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + PAGE, PAGE, PROT_NONE);
    memcpy(pages, "readable", sizeof "readable");
    memset(pages + PAGE - 3, 'x', 3);
    errno = EDOM;
    for (long i = 0; i < repeats; i++)
        point_at(pages);
    point_at(NULL);
    point_at(pages + PAGE - 3);
    mprotect(pages, PAGE, PROT_NONE);
    point_at(pages);
    mprotect(pages, PAGE, PROT_READ);
    point_at(pages);
    syscall(SYS_munmap, pages, 2L * PAGE);
    point_at(pages);
    return unused + (errno == EDOM);
}

/* Maps a file. Then, each time, points at it before and after it is cut short. */
static long do_shorten(long anew, long unused)
{
    static int fd;
    if (anew) {
        fd = memfd_create("data", 0);
        page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
    }
    unused += pwrite(fd, "file", sizeof "file", 0);
    point_at(page);
    unused += ftruncate(fd, 0);
    point_at(page);
    return unused;
}

/* One thread points at a page that another keeps taking away. */
static long do_unmap(long rounds, long threads)
{
    page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    start(point_for_ever, threads, 0);
    for (long i = 0; i < rounds; i++) {
        for (long seen = shared->hits; shared->hits < seen + 3;)
            sched_yield();
        if (mmap(page, PAGE, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                 -1, 0) != page)
            return -1;
    }
    return do_stop(0, 0);
}

static long do_plugin(long rounds, long count)
{
    for (long i = 0; i < rounds; i++) {
        void *library = dlopen(getenv("PLUGIN"), RTLD_NOW);
        if (!library)
            return -1;
        ((void (*)(long))dlsym(library, "plugin_run"))(count);
        dlclose(library);
    }
    return rounds * count;
}

static long obey(const char *word, long first, long second)
{
    static const struct {
        const char *word;
        long (*run)(long, long);
    } commands[] = {
        {"hit", do_hit},         {"sigfork", do_fork_in_signal},
        {"restart", do_restart}, {"shrink", do_shrink},
        {"shorten", do_shorten}, {"storm", do_storm},
        {"churn", do_churn},     {"fork", do_fork},
        {"spawn", do_spawn},     {"child", do_child},
        {"spin", do_spin},       {"stop", do_stop},
        {"work", do_work},       {"guarded", do_guarded},
        {"ids", do_ids},         {"point", do_point},
        {"unmap", do_unmap},     {"plugin", do_plugin},
    };
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        if (strcmp(commands[i].word, word) == 0)
            return commands[i].run(first, second);
    return -1;
}

static void *serve(void *unused)
{
    for (char line[100]; fgets(line, sizeof line, stdin);) {
        char *rest = line + strcspn(line, " \n");
        *rest++ = '\0';
        long first = strtol(rest, &rest, 10);
        printf("%ld\n", obey(line, first, strtol(rest, NULL, 10)));
        fflush(stdout);
        memset(line, 0, sizeof line);
    }
    exit(unused != NULL);
}

/* With an argument, it only hits that many times. */
int main(int argc, char **argv)
{
    own_path = argv[0];
    shared = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (argc > 1)
        return hit((void *)strtol(argv[1], NULL, 10)) != NULL;
    if (!getenv("FIRST_THREAD_ENDS"))
        serve(NULL);
    pthread_create(&(pthread_t){0}, NULL, serve, NULL);
    pthread_exit(NULL);
}
