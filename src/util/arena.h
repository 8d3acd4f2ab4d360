/* Zeroed memory that is freed all at once. Everything from one compile lives in one arena. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct arena;
typedef struct arena arena_t;

struct arena *arena_new(void);
void arena_free(struct arena *arena);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(arena_t, arena_free)

void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
void *arena_copy(struct arena *arena, const void *bytes, size_t size);
char *arena_strdup(struct arena *arena, const char *text);
/* Copies exactly `length` bytes and adds a terminator. */
char *arena_strndup(struct arena *arena, const char *text, size_t length);
char *arena_printf(struct arena *arena, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* A table that is freed with the arena. */
GHashTable *arena_table(struct arena *arena, GHashFunc hash, GEqualFunc equal);

/* ARENA_NEW(arena, struct expr, .kind = EXPR_NUMBER) */
#define ARENA_NEW(arena, type, ...) ((type *)arena_copy(arena, &(type){__VA_ARGS__}, sizeof(type)))

/* A typed, growing array in an arena. All zeros is an empty one. */
#define VEC(type)               \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Returns `items`, or a larger copy when it has no room for one more. */
void *arena_make_room(struct arena *arena, void *items, size_t count, size_t *capacity,
                      size_t item_size) __attribute__((returns_nonnull));

#define VEC_PUSH(arena, vec, ...)                                                                 \
    do {                                                                                          \
        __typeof__(*(vec)->items) pushed_ = __VA_ARGS__;                                          \
        (vec)->items =                                                                            \
            arena_make_room(arena, (vec)->items, (vec)->count, &(vec)->capacity, sizeof pushed_); \
        (vec)->items[(vec)->count++] = pushed_;                                                   \
    } while (0)

/* Declares `item` as a copy of each element in turn. The body may push onto `vec`. */
#define VEC_EACH(item, vec)                                                                    \
    for (size_t item##_index = 0, item##_more = 1; item##_more && item##_index < (vec)->count; \
         item##_index++)                                                                       \
        for (__typeof__(*(vec)->items) item = (item##_more = 0, (vec)->items[item##_index]);   \
             !item##_more; item##_more = 1)
