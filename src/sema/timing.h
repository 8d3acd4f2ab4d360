/* -t. */
#pragma once

#include "tree/tree.h"

/* Makes the program count and time each probe's hits, and print a report at its end. */
void add_timing(struct program *program);
