/* Errors travel up as GErrors, gaining context; only the command decides to exit. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define HOTTAP_ERROR hottap_error_quark()
GQuark hottap_error_quark(void);

/* Both return false, so that `return fail(error, ...)` ends a function. */
bool fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Appends errno's text. The error's code is errno; it is 0 from fail(). */
bool fail_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
