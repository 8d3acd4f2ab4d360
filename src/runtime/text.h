/*
 * Strings are immutable, so copying one copies a word. New ones are made in the context's scratch
 * memory, which is emptied when the hit ends and compacted by loops that would fill it.
 */
#pragma once

#include "runtime/context.h"

enum {
    RT_LONGEST_STRING = 0xffff,
    RT_DEFAULT_MAX_STRING = 4096,
};

static inline uint64_t rt_length(rt_string string)
{
    return string & RT_LONGEST_STRING;
}

static inline uint64_t rt_address(rt_string string)
{
    return string >> 16;
}

static inline rt_string rt_string_at(uint64_t address, uint64_t length)
{
    return address << 16 | length;
}

/* There is no terminator. */
static inline uint8_t *rt_bytes(rt_string string)
{
    return (uint8_t *)rt_address(string);
}

#define RT_LITERAL(text) rt_string_at((uint64_t)(text), sizeof(text) - 1)

/* The ranges may overlap if `to` is the lower. */
void rt_copy(uint8_t *to, const uint8_t *from, uint64_t length);
bool rt_same_bytes(const uint8_t *a, const uint8_t *b, uint64_t length);
uint64_t rt_hash_string(uint64_t seed, rt_string string);

/* A new string for the caller to fill. If there is no room it fails, and the string is empty. */
rt_string rt_new_string(struct rt_context *context, uint64_t length);
/* Cuts at control->max_string, and counts that it did. May fail. */
rt_string rt_concatenate(struct rt_context *context, rt_string left, rt_string right);
/* Negative, zero or positive. */
int64_t rt_compare(struct rt_context *context, rt_string left, rt_string right);
/*
 * Frees all that was made since `scratch_next` was `mark`, but for what the `count` roots refer
 * to, and updates them. It takes time only now and then, so every pass of a loop may call it.
 */
void rt_compact(struct rt_context *context, uint64_t mark, rt_string *roots, uint64_t count);
/* Sets up `size` bytes of scratch memory at `address`. */
void rt_scratch_init(struct rt_context *context, uint64_t address, uint64_t size);
