/* Runs compiled regular expressions, in time that is linear in the text. */
#pragma once

#include "runtime/text.h"

enum rt_regex_op {
    RT_REGEX_BYTE,  /* equal to x */
    RT_REGEX_SET,   /* in the 32-byte bitmap at offset x of the program */
    RT_REGEX_SPLIT, /* go to x, and failing that to y */
    RT_REGEX_JUMP,  /* to x */
    RT_REGEX_SAVE,  /* the position, as bound x of the groups */
    RT_REGEX_START,
    RT_REGEX_END,
    RT_REGEX_MATCH,
};

struct rt_regex_step {
    uint16_t op, x, y;
} __attribute__((packed));

/* A program is a string: this, the steps and then the sets. */
struct rt_regex {
    uint16_t step_count;
    uint16_t group_count; /* 0 if the script never asks for groups */
    struct rt_regex_step steps[];
} __attribute__((packed));

/* The note that holds the text of the last match. */
#define RT_REGEX_NOTE 1

/* Builtins. Finds the leftmost match, and of those the longest. May fail. */
uint64_t rt_regex_match(struct rt_context *context, rt_string text, rt_string program);
void rt_regex_forget(struct rt_context *context);
/* 0 if the last match failed. */
uint64_t rt_regex_groups(struct rt_context *context);
rt_string rt_regex_group(struct rt_context *context, uint64_t group);
