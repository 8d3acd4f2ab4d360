/*
 * Work with ptrace is done by a forked helper in a session of its own. If the tracer is killed the
 * helper still finishes its step, so a target is never left half patched.
 */
#pragma once

#include "util/error.h"

#include <sys/types.h>

struct helper {
    pid_t pid;
    int report; /* readable once it has finished */
};

typedef bool helper_work(void *data, GError **error);

bool helper_start(struct helper *helper, helper_work *work, void *data, GError **error);
/* Waits for it, and gives its result. */
bool helper_finish(const struct helper *helper, GError **error);
bool helper_run(helper_work *work, void *data, GError **error);
/* In a helper: from now on, a wait that lasts many seconds fails with EINTR. */
void helper_renew_patience(void);
