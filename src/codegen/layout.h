/* Where the program's variables are, in bytes. */
#pragma once

#include "runtime/variable.h"
#include "sema/state.h"

struct layout {
    struct rt_variable *variables[PLACE_COUNT]; /* by global index, as each place sees them */
    uint32_t globals_end;                       /* of the fixed part of the heap */
    uint32_t block_size, record_size;
};

struct layout layout_variables(const struct program *program, const struct state_plan *plan);
