/* What kernel_test.c and the handler that it loads agree on. */
#pragma once

#include "runtime/variable.h"

enum {
    WORDS_HOME = sizeof(struct rt_root),
    WORDS_TEXT = WORDS_HOME + RT_LINE,
    WORDS_END = WORDS_TEXT + 64 * 1024,
};

/* A locked array with one string key. */
static const struct rt_variable word_counts = {
    .home = WORDS_HOME,
    .offset = WORDS_HOME,
    .value_size = sizeof(uint64_t),
    .string_keys = 1,
    .key_count = 1,
};
