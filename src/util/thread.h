#pragma once

#include <glib.h>

/* Starts a thread that no signal is delivered to. */
GThread *thread_start(const char *name, GThreadFunc function, void *data, GError **error);
