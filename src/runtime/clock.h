/* Clocks read from the time-stamp counter and scaled by the tracer. */
#pragma once

#include "runtime/base.h"

struct rt_clock {
    uint64_t sequence;
};
