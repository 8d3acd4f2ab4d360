#include "util/error.h"

#include <errno.h>
#include <stdarg.h>

GQuark hottap_error_quark(void)
{
    return g_quark_from_static_string("hottap");
}

bool fail(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(HOTTAP_ERROR, 0, format, arguments));
    va_end(arguments);
    return false;
}

bool fail_errno(GError **error, const char *format, ...)
{
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *context = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_set_error(error, HOTTAP_ERROR, cause, "%s: %s", context, g_strerror(cause));
    return false;
}
