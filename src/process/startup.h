/* Takes a held thread through exec, to where its program is loaded and has not begun. */
#pragma once

#include "process/catalog.h"
#include "process/tracee.h"

/*
 * The thread must have been seized with PTRACE_O_TRACEEXEC, be stopped, and be about to call exec.
 * Gives false if that fails or does not happen.
 */
bool run_through_exec(struct tracee *tracee, struct held_thread *thread);
/* Fails if the program cannot be traced, or ends first. */
bool run_until_loaded(struct tracee *tracee, struct held_thread *thread, struct catalog *catalog,
                      GError **error);
