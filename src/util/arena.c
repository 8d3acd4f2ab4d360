#include "util/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <string.h>

enum {
    CHUNK_SIZE = 64 * 1024,
    FIRST_CAPACITY = 4,
};

struct arena {
    GPtrArray *chunks, *tables;
    char *next;
    size_t room;
};

struct arena *arena_new(void)
{
    struct arena *arena = g_new0(struct arena, 1);
    arena->chunks = g_ptr_array_new_with_free_func(g_free);
    arena->tables = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);
    return arena;
}

void arena_free(struct arena *arena)
{
    g_ptr_array_unref(arena->tables);
    g_ptr_array_unref(arena->chunks);
    g_free(arena);
}

static void *add_chunk(struct arena *arena, size_t size)
{
    void *chunk = g_malloc0(size);
    g_ptr_array_add(arena->chunks, chunk);
    return chunk;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    size = (MAX(size, 1) + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (size > CHUNK_SIZE / 4)
        return add_chunk(arena, size);
    if (size > arena->room) {
        arena->next = add_chunk(arena, CHUNK_SIZE);
        arena->room = CHUNK_SIZE;
    }
    void *memory = arena->next;
    arena->next += size;
    arena->room -= size;
    return memory;
}

/* Allocates `size` bytes that begin with a copy of the `used` bytes at `bytes`. */
static void *alloc_from(struct arena *arena, size_t size, const void *bytes, size_t used)
{
    void *copy = arena_alloc(arena, size);
    return used ? memcpy(copy, bytes, used) : copy;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    return alloc_from(arena, size, bytes, size);
}

char *arena_strndup(struct arena *arena, const char *text, size_t length)
{
    return alloc_from(arena, length + 1, text, length);
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return arena_strndup(arena, text, strlen(text));
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return arena_strdup(arena, text);
}

void *arena_make_room(struct arena *arena, void *items, size_t count, size_t *capacity,
                      size_t item_size)
{
    if (count < *capacity)
        return items;
    *capacity = MAX(FIRST_CAPACITY, 2 * count);
    return alloc_from(arena, *capacity * item_size, items, count * item_size);
}

GHashTable *arena_table(struct arena *arena, GHashFunc hash, GEqualFunc equal)
{
    GHashTable *table = g_hash_table_new(hash, equal);
    g_ptr_array_add(arena->tables, table);
    return table;
}
