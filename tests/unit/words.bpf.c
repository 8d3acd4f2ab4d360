/* As the compiler would lower: for (i = 0; i < count; i++) counts[substr(text, i, length)]++ */
#include "words.h"

#include "runtime/lock.h"
#include "runtime/text.h"

char licence[] __attribute__((section("license"))) = "Apache-2.0";
struct rt_context contexts[2] __attribute__((section(".bss.contexts")));

int count_words(const uint64_t *arguments);

__attribute__((section("raw_tp"))) int count_words(const uint64_t *arguments)
{
    struct rt_context *context = arguments[0] ? &contexts[1] : &contexts[0];
    uint64_t count = arguments[1], length = arguments[2];
    rt_lock(context, word_counts.home);
    RT_LOOP (i, count) {
        if (context->fault)
            break;
        uint64_t key = rt_substring(context, rt_string_at(WORDS_TEXT, RT_LONGEST_STRING),
                                    (int64_t)i, (int64_t)length);
        rt_add(context, &word_counts, &key, 1);
    }
    rt_unlock_all(context);
    return (int)context->fault;
}
