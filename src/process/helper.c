#include "process/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PATIENCE_S = 20,
};

struct report {
    int code;
    char message[1024]; /* empty for success */
};

static void do_nothing(int signal)
{
    (void)signal;
}

void helper_renew_patience(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){{PATIENCE_S, 0}, {PATIENCE_S, 0}}, NULL);
}

_Noreturn static void be_helper(helper_work *work, void *data, int fd)
{
    setsid();
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGALRM);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    helper_renew_patience();

    GError *error = NULL;
    struct report report = {0};
    if (!work(data, &error)) {
        report.code = error->code;
        g_strlcpy(report.message, error->message, sizeof report.message);
    }
    _exit(write(fd, &report, sizeof report) != sizeof report);
}

bool helper_start(struct helper *helper, helper_work *work, void *data, GError **error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot start a helper process");
    *helper = (struct helper){fork(), ends[0]};
    if (helper->pid == 0)
        be_helper(work, data, ends[1]);
    if (helper->pid < 0) {
        fail_errno(error, "cannot start a helper process");
        close(ends[0]);
    }
    close(ends[1]);
    return helper->pid > 0;
}

bool helper_finish(const struct helper *helper, GError **error)
{
    struct report report = {.message = "hottap's helper process was killed"};
    TEMP_FAILURE_RETRY(read(helper->report, &report, sizeof report));
    TEMP_FAILURE_RETRY(waitpid(helper->pid, NULL, 0));
    close(helper->report);
    if (*report.message)
        g_set_error_literal(error, HOTTAP_ERROR, report.code, report.message);
    return !*report.message;
}

bool helper_run(helper_work *work, void *data, GError **error)
{
    struct helper helper = {0};
    return helper_start(&helper, work, data, error) && helper_finish(&helper, error);
}
