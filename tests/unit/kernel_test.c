/* The same runtime gets past the kernel's verifier, and the tracer's build reads what it stored. */
#include "unit.h"
#include "words.h"

#include "runtime/kernel.h"
#include "runtime/platform.h"
#include "runtime/text.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <glib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    RUNS = 200,
    WORDS = 500,
    LETTERS = 3,
};

struct runner {
    int program;
    struct rt_context *contexts;
    uint64_t context, length;
};

static void *map_section(const struct bpf_object *object, const char *name)
{
    const struct bpf_map *map = bpf_object__find_map_by_name(object, name);
    void *memory = mmap(NULL, bpf_map__value_size(map), PROT_READ | PROT_WRITE, MAP_SHARED,
                        bpf_map__fd(map), 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    return memory;
}

static void copy_literals(const struct bpf_object *object, uint8_t *heap)
{
    const struct bpf_map *map = bpf_object__find_map_by_name(object, RT_KERNEL_LITERAL_SECTION);
    g_autofree char *literals = g_malloc(bpf_map__value_size(map));
    assert_int_equal(bpf_map_lookup_elem(bpf_map__fd(map), &(int){0}, literals), 0);
    const char *first = memmem(literals, bpf_map__value_size(map), "hottap", sizeof "hottap");
    memcpy(heap + RT_KERNEL_LITERALS - (first - literals), literals, bpf_map__value_size(map));
}

static uint32_t run_once(const struct runner *runner)
{
    uint64_t arguments[] = {runner->context, WORDS, runner->length};
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof arguments);
    return bpf_prog_test_run_opts(runner->program, &run) == 0 ? run.retval : UINT32_MAX;
}

/* A handler in the kernel soon gives up on a lock, and that run is not counted. NULL is success. */
static void *run_many(void *data)
{
    const struct runner *runner = data;
    struct rt_context *context = runner->contexts + runner->context;
    for (int done = 0; done < RUNS; context->fault = RT_FAULT_NONE) {
        uint32_t fault = run_once(runner);
        if (fault != RT_FAULT_NONE && fault != RT_FAULT_QUIT)
            return data;
        done += fault == RT_FAULT_NONE;
    }
    return NULL;
}

static void counts_string_keys_under_a_lock(void **state)
{
    (void)state;
    struct bpf_object *object = bpf_object__open(g_getenv("WORDS_OBJECT"));
    assert_non_null(object);
    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(object, map));)
        bpf_map__set_map_flags(map, bpf_map__map_flags(map) | BPF_F_MMAPABLE);
    int loaded = bpf_object__load(object);
    if (loaded == -EPERM)
        skip();
    assert_int_equal(loaded, 0);

    uint8_t *heap = map_section(object, ".bss.heap");
    struct rt_control *control = map_section(object, ".bss.control");
    struct rt_context *contexts = map_section(object, ".bss.contexts");
    *control = (struct rt_control){RT_KERNEL_LITERALS, RT_KERNEL_LITERALS, sizeof(struct rt_block),
                                   .max_string = RT_DEFAULT_MAX_STRING};
    ((struct rt_root *)heap)->top = WORDS_END;
    copy_literals(object, heap);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    char *text = (char *)heap + WORDS_TEXT;
    for (size_t i = 0; i < RT_LONGEST_STRING; i++)
        text[i] = (char)g_rand_int_range(random, 'a', 'a' + LETTERS);

    struct rt_host host = {0};
    int program = bpf_program__fd(bpf_object__next_program(object, NULL));
    struct runner runners[] = {{program, contexts, 0, 4}, {program, contexts, 1, 21}};
    GThread *threads[G_N_ELEMENTS(runners)];
    for (size_t i = 0; i < G_N_ELEMENTS(runners); i++) {
        contexts[i] = (struct rt_context){.heap = heap,
                                          .heap_reach = RT_KERNEL_HEAP_SIZE,
                                          .control = control,
                                          .tid = (int64_t)i + 1,
                                          .host = &host};
        assert_true(rt_thread_begin(&contexts[i]));
        threads[i] = g_thread_new(NULL, run_many, &runners[i]);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(runners); i++)
        assert_null(g_thread_join(threads[i]));

    for (size_t i = 0; i < G_N_ELEMENTS(runners); i++) {
        for (size_t word = 0; word < WORDS; word++) {
            uint64_t expected = 0, key = rt_heap_string((uint8_t *)text + word, runners[i].length);
            for (size_t other = 0; other < WORDS; other++)
                expected += memcmp(text + word, text + other, runners[i].length) == 0 ? RUNS : 0;
            assert_int_equal(rt_load(&contexts[0], &word_counts, &key), expected);
        }
    }

    /* An error's message is a string in the heap too. */
    control->heap_limit = 0;
    runners[0].length = 1000;
    assert_int_equal(run_once(&runners[0]), RT_FAULT_ERROR);
    assert_memory_equal(heap + rt_address(contexts[0].message), "out of memory",
                        strlen("out of memory"));
    bpf_object__close(object);
}

UNIT_TESTS(cmocka_unit_test(counts_string_keys_under_a_lock))
