#pragma once

#include "runtime/context.h"

struct rt_variable {
    uint32_t home;
};
