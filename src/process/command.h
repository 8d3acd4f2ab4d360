/* The command of -c, which is held until the probes are in place. */
#pragma once

#include "process/catalog.h"
#include "process/tracee.h"

struct command {
    pid_t pid;           /* 0 if there is none */
    const char *program; /* that the first word names, even if a shell runs the line; may be NULL */
    int go_ahead;        /* it waits for this to be written to before its exec; -1 after that */
    struct tracee *held; /* between being loaded and being started */
    bool has_started, has_ended;
    int status;
};

bool command_fork(struct arena *arena, const char *line, struct command *command, GError **error);
/* Runs it until its libraries are loaded, if that has not been done. Only tracing it needs this. */
bool command_load(struct arena *arena, struct command *command, struct catalog *catalog,
                  GError **error);
void command_start(struct command *command);
/* Notes its status if it has ended. */
void command_check(struct command *command);
/* Kills it if it never started. */
void command_abandon(struct command *command);
