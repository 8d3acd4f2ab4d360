#include "util/thread.h"

#include <signal.h>

GThread *thread_start(const char *name, GThreadFunc function, void *data, GError **error)
{
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    GThread *thread = g_thread_try_new(name, function, data, error);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return thread;
}
