#include "runtime/text.h"

#include "runtime/heap.h"

enum {
    WORTH_COMPACTING = 16 * 1024,
};

typedef uint64_t loose_word __attribute__((aligned(1)));
typedef uint32_t loose_half __attribute__((aligned(1)));

static inline uint64_t word_at(const uint8_t *bytes)
{
    return *(const loose_word *)bytes;
}

/* A word that every one of the `length` bytes, fewer than 8, goes into. */
static inline uint64_t short_word(const uint8_t *bytes, uint64_t length)
{
    if (length >= 4)
        return (uint64_t)*(const loose_half *)bytes << 32 |
               *(const loose_half *)(bytes + length - 4);
    return length ? (uint64_t)bytes[0] << 16 | (uint64_t)bytes[length / 2] << 8 | bytes[length - 1]
                  : 0;
}

void rt_copy(uint8_t *to, const uint8_t *from, uint64_t length)
{
    if (length < 8) {
        RT_LOOP (i, length)
            to[i] = from[i];
        return;
    }
    uint64_t last = word_at(from + length - 8);
    RT_LOOP (i, (length - 1) / 8)
        *(loose_word *)(to + 8 * i) = word_at(from + 8 * i);
    *(loose_word *)(to + length - 8) = last;
}

RT_FAST bool rt_same_bytes(const uint8_t *a, const uint8_t *b, uint64_t length)
{
    if (length < 8)
        return short_word(a, length) == short_word(b, length);
    RT_LOOP (i, (length - 1) / 8)
        if (word_at(a + 8 * i) != word_at(b + 8 * i))
            return false;
    return word_at(a + length - 8) == word_at(b + length - 8);
}

RT_FAST bool rt_same_string(rt_string a, rt_string b)
{
    return rt_length(a) == rt_length(b) && rt_same_bytes(rt_bytes(a), rt_bytes(b), rt_length(a));
}

static inline uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0xd6e8feb86659fd93;
    return hash ^ hash >> 32;
}

RT_FAST uint64_t rt_hash_string(uint64_t seed, rt_string string)
{
    const uint8_t *bytes = rt_bytes(string);
    uint64_t length = rt_length(string);
    uint64_t hash = mix(seed, length);
    if (length < 8)
        return mix(hash, short_word(bytes, length));
    RT_LOOP (i, (length - 1) / 8)
        hash = mix(hash, word_at(bytes + 8 * i));
    return mix(hash, word_at(bytes + length - 8));
}

uint64_t rt_take_scratch(struct rt_context *context, uint64_t size)
{
    uint64_t address = context->scratch_next;
    if (RT_UNLIKELY(size > context->scratch_end - address)) {
        rt_fail(context, RT_LITERAL("this handler holds too many strings at once"));
        return 0;
    }
    context->scratch_next = address + size;
    return address;
}

rt_string rt_new_string(struct rt_context *context, uint64_t length)
{
    uint64_t address = rt_take_scratch(context, length);
    return address ? rt_string_at(address, length) : 0;
}

void rt_count_truncation(struct rt_context *context)
{
    rt_count(rt_root(context), RT_TALLY_TRUNCATED);
}

static uint64_t allowed_length(struct rt_context *context, uint64_t length)
{
    if (RT_LIKELY(length <= rt_control(context)->max_string))
        return length;
    rt_count_truncation(context);
    return rt_control(context)->max_string;
}

rt_string rt_cut(struct rt_context *context, rt_string string)
{
    return rt_string_at(rt_address(string), allowed_length(context, rt_length(string)));
}

rt_string rt_concatenate(struct rt_context *context, rt_string left, rt_string right)
{
    uint64_t length = allowed_length(context, rt_length(left) + rt_length(right));
    uint64_t kept = rt_min(rt_length(left), length);
    /* The newest string grows where it is, so building one in a loop takes linear time. */
    bool grows = kept && rt_address(left) + kept == context->scratch_next &&
                 rt_address(left) >= context->scratch_start;
    if (grows)
        context->scratch_next = rt_address(left);
    rt_string joined = rt_new_string(context, length);
    if (rt_length(joined) != length) {
        context->scratch_next += grows ? kept : 0;
        return 0;
    }
    if (!grows)
        rt_copy(rt_bytes(joined), rt_bytes(left), kept);
    rt_copy(rt_bytes(joined) + kept, rt_bytes(right), length - kept);
    return joined;
}

RT_FAST uint64_t rt_equal(struct rt_context *context, rt_string left, rt_string right)
{
    return rt_same_string(left, right);
}

int64_t rt_compare(struct rt_context *context, rt_string left, rt_string right)
{
    const uint8_t *a = rt_bytes(left), *b = rt_bytes(right);
    RT_LOOP (i, rt_min(rt_length(left), rt_length(right)))
        if (a[i] != b[i])
            return (int64_t)a[i] - b[i];
    return (int64_t)rt_length(left) - (int64_t)rt_length(right);
}

/* A byte is left unused, so that no older string can grow past the mark. */
RT_FAST uint64_t rt_mark(struct rt_context *context)
{
    return context->scratch_next += context->scratch_next < context->scratch_end;
}

static bool is_worth_compacting(const struct rt_context *context, uint64_t mark,
                                const rt_string *roots, uint64_t count)
{
    uint64_t used = context->scratch_next - mark;
    if (used > context->scratch_end - context->scratch_next)
        return true;
    if (used < WORTH_COMPACTING)
        return false;
    uint64_t live = 0;
    RT_LOOP (i, count)
        live += rt_length(roots[i]);
    return used > 2 * live;
}

/* Strings slide down in the order of their addresses. Those that overlap move together. */
void rt_compact(struct rt_context *context, uint64_t mark, rt_string *roots, uint64_t count)
{
    if (RT_LIKELY(!is_worth_compacting(context, mark, roots, count)))
        return;
    uint64_t end = context->scratch_next;
    uint64_t unseen = mark; /* roots below this have moved, or need not */
    uint64_t copied = mark; /* the end of what has been moved, where it was */
    uint64_t next = mark;   /* and where it is */
    RT_LOOP (pass, count) {
        uint64_t lowest = end, length = 0;
        RT_LOOP (i, count) {
            uint64_t address = rt_address(roots[i]);
            if (address >= unseen && address <= lowest && address < end) {
                length = rt_max(address < lowest ? 0 : length, rt_length(roots[i]));
                lowest = address;
            }
        }
        if (lowest == end)
            break;
        copied = rt_max(copied, lowest);
        uint64_t destination = next - (copied - lowest);
        uint64_t fresh = rt_max(copied, lowest + length) - copied;
        rt_copy(rt_bytes(rt_string_at(next, 0)), rt_bytes(rt_string_at(copied, 0)), fresh);
        next += fresh;
        copied += fresh;
        RT_LOOP (i, count)
            if (rt_address(roots[i]) == lowest)
                roots[i] = rt_string_at(destination, rt_length(roots[i]));
        unseen = lowest + 1;
    }
    context->scratch_next = next;
}

void rt_scratch_init(struct rt_context *context, uint64_t address, uint64_t size)
{
    context->scratch_start = context->scratch_next = address;
    context->scratch_end = address + size - RT_NOTES * (uint64_t)rt_control(context)->max_string;
}

RT_FAST uint64_t rt_string_length(struct rt_context *context, rt_string string)
{
    return rt_length(string);
}

uint64_t rt_longest_string(struct rt_context *context)
{
    return rt_control(context)->max_string;
}

RT_FAST rt_string rt_substring(struct rt_context *context, rt_string string, int64_t start,
                               int64_t length)
{
    if ((uint64_t)start >= rt_length(string) || length <= 0)
        return 0;
    return rt_string_at(rt_address(string) + (uint64_t)start,
                        rt_min((uint64_t)length, rt_length(string) - (uint64_t)start));
}

RT_FAST uint64_t rt_byte_at(struct rt_context *context, rt_string string, uint64_t index)
{
    return index < rt_length(string) ? rt_bytes(string)[index] : 0;
}

int64_t rt_find(struct rt_context *context, rt_string string, rt_string part)
{
    uint64_t length = rt_length(part);
    if (!length || length > rt_length(string))
        return length ? -1 : 0;
    const uint8_t *bytes = rt_bytes(string), *wanted = rt_bytes(part);
    RT_LOOP (start, rt_length(string) - length + 1)
        if (bytes[start] == wanted[0] && rt_same_bytes(bytes + start, wanted, length))
            return (int64_t)start;
    return -1;
}

rt_string rt_up_to_nul(struct rt_context *context, rt_string string)
{
    RT_LOOP (i, rt_length(string))
        if (!rt_bytes(string)[i])
            return rt_string_at(rt_address(string), i);
    return string;
}

static rt_string note_of(const struct rt_context *context, uint64_t note)
{
    return rt_string_at(context->scratch_end + note % RT_NOTES * rt_control(context)->max_string,
                        context->note_lengths[note % RT_NOTES]);
}

void rt_write_note(struct rt_context *context, uint64_t note, rt_string string)
{
    uint64_t length = allowed_length(context, rt_length(string));
    context->note_lengths[note % RT_NOTES] = (uint16_t)length;
    rt_copy(rt_bytes(note_of(context, note)), rt_bytes(string), length);
}

rt_string rt_read_note(struct rt_context *context, uint64_t note)
{
    return rt_concatenate(context, 0, note_of(context, note));
}
