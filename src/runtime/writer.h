/* Builds a string of unknown length at the end of scratch memory. One may be open at a time. */
#pragma once

#include "runtime/text.h"

struct rt_writer {
    uint8_t *bytes;
    uint64_t length; /* of all that was written, even past `room` */
    uint64_t room;
};

static inline struct rt_writer rt_writer_open(const struct rt_context *context)
{
    return (struct rt_writer){
        .bytes = rt_bytes(rt_string_at(context->scratch_next, 0)),
        .room = rt_min(context->scratch_end - context->scratch_next, RT_LONGEST_STRING),
    };
}

/* May fail. */
static inline rt_string rt_writer_close(struct rt_context *context, const struct rt_writer *writer)
{
    if (writer->length > RT_LONGEST_STRING)
        rt_count_truncation(context);
    return rt_new_string(context, rt_min(writer->length, RT_LONGEST_STRING));
}

static inline uint64_t rt_writer_fitting(const struct rt_writer *writer, uint64_t count)
{
    return writer->length < writer->room ? rt_min(count, writer->room - writer->length) : 0;
}

static inline void rt_write_byte(struct rt_writer *writer, uint8_t byte)
{
    if (writer->length < writer->room)
        writer->bytes[writer->length] = byte;
    writer->length++;
}

/* A count below 1 writes nothing. */
static inline void rt_write_repeated(struct rt_writer *writer, uint8_t byte, int64_t count)
{
    if (count <= 0)
        return;
    uint8_t *to = writer->bytes + writer->length;
    uint64_t fitting = rt_writer_fitting(writer, (uint64_t)count);
    RT_LOOP (i, fitting)
        to[i] = byte;
    writer->length += (uint64_t)count;
}

static inline void rt_write_string(struct rt_writer *writer, rt_string string)
{
    rt_copy(writer->bytes + writer->length, rt_bytes(string),
            rt_writer_fitting(writer, rt_length(string)));
    writer->length += rt_length(string);
}

/* format.c: right-aligned in `width` columns. */
void rt_write_decimal(struct rt_writer *writer, int64_t number, int64_t width);
int64_t rt_decimal_width(int64_t number);
