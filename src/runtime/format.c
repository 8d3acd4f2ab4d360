#include "runtime/format.h"

#include "runtime/writer.h"

enum {
    MOST_DIGITS = 22, /* of a word in octal */
};

static inline uint8_t byte_of(rt_string format, uint64_t offset)
{
    return offset < rt_length(format) ? rt_bytes(format)[offset] : 0;
}

static inline uint64_t parse_size(rt_string format, uint64_t offset, int64_t *size)
{
    if (byte_of(format, offset) == '*') {
        *size = RT_FROM_ARGUMENT;
        return offset + 1;
    }
    RT_LOOP (i, rt_length(format)) {
        uint64_t digit = byte_of(format, offset) - (uint64_t)'0';
        if (digit > 9)
            break;
        *size = (int64_t)rt_min((*size < 0 ? 0 : (uint64_t)*size) * 10 + digit, RT_LONGEST_STRING);
        offset++;
    }
    return offset;
}

static inline bool parse_flag(uint8_t byte, struct rt_conversion *conversion)
{
    if (byte == '-')
        return conversion->left = true;
    if (byte == '0')
        return conversion->zeros = true;
    if (byte == '+')
        return conversion->plus = true;
    if (byte == ' ')
        return conversion->space = true;
    return byte == '#' && (conversion->alternate = true);
}

uint64_t rt_parse_conversion(rt_string format, uint64_t offset, struct rt_conversion *conversion)
{
    *conversion = (struct rt_conversion){.width = RT_UNSPECIFIED, .precision = RT_UNSPECIFIED};
    if (byte_of(format, offset) < 'A') {
        RT_LOOP (i, rt_length(format)) {
            if (!parse_flag(byte_of(format, offset), conversion))
                break;
            offset++;
        }
        offset = parse_size(format, offset, &conversion->width);
        if (byte_of(format, offset) == '.') {
            conversion->precision = 0;
            offset = parse_size(format, offset + 1, &conversion->precision);
        }
    }
    offset += byte_of(format, offset) == 'l';
    conversion->letter = byte_of(format, offset);
    return offset + 1;
}

static inline uint8_t digit_of(uint64_t value, bool upper)
{
    return (uint8_t)(value < 10 ? '0' + value : (upper ? 'A' : 'a') + value - 10);
}

/* Fills the end of `digits`, and gives how many there are. */
static inline uint64_t spell(uint8_t *digits, uint64_t value, uint64_t base, bool upper)
{
    RT_LOOP (i, MOST_DIGITS) {
        digits[MOST_DIGITS - 1 - i] = digit_of(value % base, upper);
        if (!(value /= base))
            return i + 1;
    }
    return MOST_DIGITS;
}

static void pad_before(struct rt_writer *writer, const struct rt_conversion *how, uint64_t length)
{
    if (!how->left)
        rt_write_repeated(writer, ' ', how->width - (int64_t)length);
}

static void pad_after(struct rt_writer *writer, const struct rt_conversion *how, uint64_t length)
{
    if (how->left)
        rt_write_repeated(writer, ' ', how->width - (int64_t)length);
}

static rt_string prefix_of(const struct rt_conversion *how, uint64_t value)
{
    if (how->letter == 'd' || how->letter == 'i')
        return (int64_t)value < 0 ? RT_LITERAL("-")
               : how->plus        ? RT_LITERAL("+")
               : how->space       ? RT_LITERAL(" ")
                                  : 0;
    if (how->letter == 'p' || (how->alternate && how->letter == 'x'))
        return RT_LITERAL("0x");
    if (how->alternate && how->letter == 'X')
        return RT_LITERAL("0X");
    return how->alternate && how->letter == 'o' && value ? RT_LITERAL("0") : 0;
}

static void write_integer(struct rt_writer *writer, const struct rt_conversion *how, uint64_t value)
{
    uint8_t digits[MOST_DIGITS];
    uint8_t letter = how->letter;
    uint64_t count = letter == 'd' || letter == 'i'
                         ? spell(digits, rt_magnitude((int64_t)value), 10, false)
                     : letter == 'u' ? spell(digits, value, 10, false)
                     : letter == 'o' ? spell(digits, value, 8, false)
                                     : spell(digits, value, 16, letter == 'X');
    rt_string prefix = prefix_of(how, value);
    int64_t zeros = how->precision - (int64_t)count;
    int64_t spare = how->width - (int64_t)(rt_length(prefix) + count);
    if (how->zeros && !how->left && spare > zeros)
        zeros = spare;
    uint64_t length = rt_length(prefix) + (zeros > 0 ? (uint64_t)zeros : 0) + count;

    pad_before(writer, how, length);
    if (prefix)
        rt_write_string(writer, prefix);
    rt_write_repeated(writer, '0', zeros);
    rt_write_string(writer, rt_heap_string(digits + MOST_DIGITS - count, count));
    pad_after(writer, how, length);
}

void rt_write_decimal(struct rt_writer *writer, int64_t number, int64_t width)
{
    write_integer(writer, &(struct rt_conversion){.width = width, .letter = 'd'}, (uint64_t)number);
}

int64_t rt_decimal_width(int64_t number)
{
    uint8_t digits[MOST_DIGITS];
    return (int64_t)spell(digits, rt_magnitude(number), 10, false) + (number < 0);
}

static void write_text(struct rt_writer *writer, const struct rt_conversion *how, rt_string text)
{
    pad_before(writer, how, rt_length(text));
    rt_write_string(writer, text);
    pad_after(writer, how, rt_length(text));
}

static void write_character(struct rt_writer *writer, const struct rt_conversion *how, uint8_t byte)
{
    uint8_t text[4] = {'\\', byte};
    uint64_t length = 2;
    bool quotes = byte == '\\' || byte == '\'';
    if (!how->alternate || (byte >= ' ' && byte <= '~' && !quotes)) {
        text[0] = byte;
        length = 1;
    } else if (byte >= '\a' && byte <= '\r') {
        text[1] = (uint8_t)"abtnvfr"[byte - '\a'];
    } else if (!quotes) {
        RT_LOOP (i, 3)
            text[3 - i] = digit_of(byte >> 3 * i & 7, false);
        length = 4;
    }
    write_text(writer, how, rt_heap_string(text, length));
}

static void write_hex_bytes(struct rt_writer *writer, const struct rt_conversion *how,
                            rt_string bytes)
{
    pad_before(writer, how, 2 * rt_length(bytes));
    RT_LOOP (i, rt_length(bytes)) {
        rt_write_byte(writer, digit_of(rt_bytes(bytes)[i] >> 4, false));
        rt_write_byte(writer, digit_of(rt_bytes(bytes)[i] & 15, false));
    }
    pad_after(writer, how, 2 * rt_length(bytes));
}

/* The size is the precision, or else the width. What the width has to spare is NULs. */
static void write_binary(struct rt_writer *writer, const struct rt_conversion *how, uint64_t value)
{
    int64_t size = how->precision >= 0 ? how->precision : how->width;
    if (size != 1 && size != 2 && size != 4)
        size = 8;
    rt_write_repeated(writer, 0, how->left ? 0 : how->width - size);
    RT_LOOP (i, (uint64_t)size)
        rt_write_byte(writer, (uint8_t)(value >> 8 * i));
    rt_write_repeated(writer, 0, how->left ? how->width - size : 0);
}

static void convert(struct rt_writer *writer, const struct rt_conversion *how, uint64_t value)
{
    if (how->letter == 's' || how->letter == 'm') {
        uint64_t length = rt_min(rt_length(value), (uint64_t)how->precision);
        write_text(writer, how, rt_string_at(rt_address(value), length));
    } else if (how->letter == 'c') {
        write_character(writer, how, (uint8_t)value);
    } else if (how->letter == 'M') {
        write_hex_bytes(writer, how, value);
    } else if (how->letter == 'b') {
        write_binary(writer, how, value);
    } else {
        write_integer(writer, how, value);
    }
}

/* SystemTap takes a negative `*` as 0. */
static int64_t size_from(uint64_t argument)
{
    return (int64_t)argument < 0 ? 0 : (int64_t)rt_min(argument, RT_LONGEST_STRING);
}

rt_string rt_render(struct rt_context *context, rt_string format, const uint64_t *arguments)
{
    struct rt_writer writer = rt_writer_open(context);
    uint64_t offset = 0;
    RT_LOOP (step, rt_length(format)) {
        if (offset >= rt_length(format))
            break;
        uint8_t byte = rt_bytes(format)[offset++];
        if (byte != '%' || byte_of(format, offset) == '%') {
            offset += byte == '%';
            rt_write_byte(&writer, byte);
            continue;
        }
        struct rt_conversion how;
        offset = rt_parse_conversion(format, offset, &how);
        if (how.width == RT_FROM_ARGUMENT)
            how.width = size_from(*arguments++);
        if (how.precision == RT_FROM_ARGUMENT)
            how.precision = size_from(*arguments++);
        convert(&writer, &how, *arguments++);
    }
    return rt_writer_close(context, &writer);
}

rt_string rt_sprintf(struct rt_context *context, rt_string format, const uint64_t *arguments)
{
    uint64_t start = context->scratch_next;
    rt_string text = rt_cut(context, rt_render(context, format, arguments));
    context->scratch_next = start + rt_length(text);
    return text;
}
