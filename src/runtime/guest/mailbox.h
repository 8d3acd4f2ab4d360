/* How a thread in a target asks something of the tracer. */
#pragma once

#include "runtime/base.h"

struct rt_mailbox {
    uint64_t posted;
};
