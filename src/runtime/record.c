#include "runtime/record.h"

#include "runtime/platform.h"

enum {
    FIRST_CHUNK_SIZE = 1024, /* most threads print little */
    CHUNK_SIZE = 32 * 1024,
    JUMP_SIZE = sizeof(struct rt_record) + 2 * sizeof(uint64_t),
    BATCH_SIZE = sizeof(struct rt_record) + sizeof(uint64_t),
    OWN_BACKLOG = 2,    /* chunks that a thread may always be ahead */
    MOST_BACKLOG = 512, /* and all threads together */
    RING_INTERVAL = 8,  /* chunks */
};

_Static_assert(sizeof(((struct rt_queue *)0)->start) == JUMP_SIZE, "a queue starts with a jump");

void rt_queue_init(struct rt_context *context, uint64_t block)
{
    struct rt_queue *queue = &((struct rt_block *)rt_at(context, block))->output;
    queue->tail = queue->limit = queue->published = block + offsetof(struct rt_block, output.start);
}

/* Every chunk keeps room past its limit for the jump to the next. */
static bool open_chunk(struct rt_context *context, struct rt_queue *queue, uint64_t needed)
{
    uint64_t usual = queue->chunks_opened ? CHUNK_SIZE : FIRST_CHUNK_SIZE;
    uint64_t size = rt_max(usual, needed + JUMP_SIZE);
    uint64_t chunk = rt_allocate_quietly(context, size);
    if (!chunk)
        return false;
    struct rt_record *jump = rt_at(context, queue->tail);
    jump->size = JUMP_SIZE;
    jump->code = RT_RECORD_JUMP;
    jump->values[0] = chunk;
    jump->values[1] = size;
    RT_WRITE(queue->limit, 0);
    RT_WRITE(queue->tail, chunk);
    RT_WRITE(queue->limit, chunk + size - JUMP_SIZE);

    queue->chunks_opened++;
    struct rt_root *root = rt_root(context);
    if (__atomic_add_fetch(&root->backlog, 1, __ATOMIC_RELAXED) % RING_INTERVAL == 0)
        rt_ring(root);
    return true;
}

bool rt_is_congested(const struct rt_context *context)
{
    const struct rt_queue *queue = &rt_block(context)->output;
    uint64_t most = rt_min(MOST_BACKLOG, rt_control(context)->heap_limit / 8 / CHUNK_SIZE);
    return queue->chunks_opened - RT_READ(queue->chunks_read) > OWN_BACKLOG &&
           RT_READ(rt_root(context)->backlog) > most;
}

static bool must_drop(struct rt_context *context, uint64_t code)
{
    if (context->dropping && !context->batch)
        context->dropping = rt_is_congested(context);
    return context->dropping && code != RT_RECORD_FAULT;
}

static void write_values(struct rt_context *context, uint64_t record, const uint64_t *values,
                         rt_string signature)
{
    uint64_t words = record + sizeof(struct rt_record);
    uint64_t text = words + 8 * rt_length(signature);
    RT_LOOP (i, rt_length(signature)) {
        uint64_t value = values[i];
        if (rt_bytes(signature)[i] == RT_SIGNATURE_STRING) {
            rt_copy(rt_at(context, text), rt_bytes(value), rt_length(value));
            value = rt_length(value);
            text += value;
        }
        *(uint64_t *)rt_at(context, words + 8 * i) = value;
    }
}

static void write_header(struct rt_context *context, uint64_t offset, uint64_t size, uint64_t code)
{
    struct rt_record *record = rt_at(context, offset);
    record->size = (uint32_t)size;
    record->code = (uint32_t)code;
}

void rt_record(struct rt_context *context, uint64_t code, const uint64_t *values,
               rt_string signature)
{
#ifndef __bpf__
    if (context->host) {
        context->host->deliver(context->host, code, values);
        return;
    }
#endif
    uint64_t size = sizeof(struct rt_record) + 8 * rt_length(signature);
    RT_LOOP (i, rt_length(signature)) /* NOLINTNEXTLINE(*CallAndMessage): a value for each letter */
        size += rt_bytes(signature)[i] == RT_SIGNATURE_STRING ? rt_length(values[i]) : 0;
    size = rt_round_up(size, 8);

    struct rt_queue *queue = &rt_block(context)->output;
    uint64_t needed = size + (context->batch ? 0 : BATCH_SIZE);
    if (must_drop(context, code) ||
        (queue->tail + needed > queue->limit && !open_chunk(context, queue, needed))) {
        rt_count(rt_root(context), RT_TALLY_DROPPED);
        return;
    }
    uint64_t tail = queue->tail;
    if (!context->batch) {
        context->batch = tail;
        write_header(context, tail, BATCH_SIZE, RT_RECORD_BATCH);
        tail += BATCH_SIZE;
    }
    write_header(context, tail, size, code);
    write_values(context, tail, values, signature);
    RT_BARRIER();
    queue->tail = tail + size;
}

void rt_publish(struct rt_context *context)
{
    if (!context->batch)
        return;
    struct rt_queue *queue = &rt_block(context)->output;
    ((struct rt_record *)rt_at(context, context->batch))->values[0] = rt_ticks_in_order();
    context->batch = 0;
    RT_BARRIER();
    RT_WRITE(queue->published, queue->tail);
}

void rt_emit(struct rt_context *context, uint64_t channel, rt_string text)
{
    rt_record(context, RT_RECORD_TEXT, (uint64_t[]){channel, text},
              RT_LITERAL(RT_MESSAGE_SIGNATURE));
}

void rt_command(struct rt_context *context, rt_string command)
{
    rt_emit(context, RT_CHANNEL_COMMAND, command);
}

void rt_exit(struct rt_context *context)
{
    rt_stop(rt_root(context));
}

void rt_abort(struct rt_context *context)
{
    rt_exit(context);
    context->fault = RT_FAULT_QUIT;
}
