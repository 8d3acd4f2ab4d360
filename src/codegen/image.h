/* Links object files into one position-independent image, which needs no loader. */
#pragma once

#include "util/arena.h"
#include "util/error.h"

#include <stdint.h>

struct image_symbol {
    const char *name;
    uint64_t offset;
};

struct image {
    uint8_t *bytes;   /* instructions and constants; map them readable and executable */
    size_t size;      /* whole pages */
    size_t data_size; /* pages of zeros to map after them, writable */
    VEC(struct image_symbol) symbols;
};

struct object_code {
    const char *bytes;
    size_t size;
};

bool image_link(struct arena *arena, const struct object_code *objects, size_t count,
                struct image *image, GError **error);
/* Gives UINT64_MAX if there is none. */
uint64_t image_symbol(const struct image *image, const char *name);
