/* The part of the runtime that only a target runs: its threads, its children and its mappings. */
#pragma once

#include "runtime/context.h"

/*
 * Called, on the program's stack, by a hit that finds GS's `ready` NULL. On a thread's first hit it
 * makes a context, points GS at it and returns it. Otherwise it counts the skipped hit, unless the
 * run is over, and returns NULL.
 */
RT_PRESERVING struct rt_context *rt_guest_adopt(void);

/* Extends this process's view of the heap to control->heap_size, in place, and sets heap_reach. */
bool rt_guest_map_heap(struct rt_context *context);
