/* An x86-64 executable or library. Addresses are as it was linked. */
#pragma once

#include "util/arena.h"
#include "util/error.h"

#include <libelf.h>
#include <sys/types.h>

struct segment {
    uint64_t address, offset, size; /* of what is in the file */
    bool is_executable;
};

struct function_symbol {
    const char *name;
    uint64_t address, size;
    bool is_global, is_indirect;
};

/* A SystemTap SDT note. */
struct marker {
    const char *provider, *name, *operands;
    uint64_t address, semaphore;
};

/* A function, or the stretch between two. */
struct code_range {
    uint64_t start, end;
    bool is_function;
};

typedef VEC(struct function_symbol) function_symbol_list;
typedef VEC(struct marker) marker_list;

struct object {
    struct arena *arena;
    const char *path;
    Elf *elf;
    const uint8_t *bytes;
    size_t size;
    VEC(struct segment) segments;
    uint64_t thread_block_size; /* of its thread-local variables */

    /* Read when first asked for. */
    bool has_functions, has_markers, has_ranges;
    function_symbol_list functions;
    marker_list markers;
    VEC(struct code_range) ranges;
};

/* `path` is only for messages. It does not keep the descriptor. */
struct object *object_open(int fd, const char *path, GError **error);
void object_close(struct object *object);

/* The file's bytes from `address` to the end of their segment, or NULL. */
const uint8_t *object_bytes(const struct object *object, uint64_t address, size_t *available);
/* By address. */
const function_symbol_list *object_functions(struct object *object);
const marker_list *object_markers(struct object *object);
/* Gives false if no symbol has that name, or if several with different addresses do. */
bool object_find_symbol(struct object *object, const char *name, uint64_t *address);
/* The same, for an offset in each thread's block. */
bool object_find_thread_local(struct object *object, const char *name, uint64_t *offset);

/* ranges.c. Gives NULL for an address that is not in code. */
const struct code_range *object_range_at(struct object *object, uint64_t address);
/* Whether unwind tables or symbols account for most of the code, so that the rest may be data. */
bool object_is_well_described(struct object *object);

#define EACH_SECTION(section, elf) \
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
/* Gives NULL if there is none. */
Elf_Scn *object_section(const struct object *object, const char *name);
