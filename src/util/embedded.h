/* Files that the build puts inside hottap. An array of them ends with a NULL name. */
#pragma once

#include <stddef.h>

struct embedded_file {
    const char *name;
    const char *bytes; /* terminated */
    size_t size;
};
