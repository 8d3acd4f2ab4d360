/* Follows targets through exec and dlopen, at their own request. */
#include "process/family.h"

#include "process/startup.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>

struct request {
    struct targets *targets;
    struct rt_letter *letter;
    pid_t tid;
};

static struct held_thread *hold(struct tracee *tracee, const struct request *request,
                                unsigned options, GError **error)
{
    struct held_thread *thread = tracee_seize(tracee, request->tid, options, error);
    return thread && tracee_stop(tracee, error) ? thread : NULL;
}

static bool follow_exec(void *data, GError **error)
{
    const struct request *request = data;
    struct targets *targets = request->targets;
    struct tracee *tracee = tracee_new(targets->arena, (pid_t)proc_status(request->tid, "Tgid"));
    struct held_thread *thread = hold(tracee, request, PTRACE_O_TRACEEXEC, error);
    engine_answer(request->letter);
    bool followed = thread;
    if (thread && run_through_exec(tracee, thread)) {
        engine_forget_process(targets->engine, (int32_t)proc_status(tracee->pid, "NSpid"));
        followed = run_until_loaded(tracee, thread, targets->catalog, error) &&
                   install(tracee, &targets->installer, error);
    }
    tracee_release(tracee);
    return followed;
}

static bool follow_loader(void *data, GError **error)
{
    const struct request *request = data;
    struct tracee *tracee =
        tracee_new(request->targets->arena, (pid_t)proc_status(request->tid, "Tgid"));
    bool followed = hold(tracee, request, 0, error) &&
                    install_libraries(tracee, &request->targets->installer, error);
    tracee_release(tracee);
    engine_answer(request->letter);
    return followed;
}

void warn_not_followed(const struct targets *targets, const GError *error)
{
    if (error && error->code != ESRCH)
        diag_warning(targets->diag, (struct span){0}, "not-followed",
                     "%s; probes there will not fire", error->message);
}

void answer_requests(struct targets *targets)
{
    struct rt_letter *letter;
    for (size_t i = 0; i < RT_LETTERS && (letter = engine_take_request(targets->engine)); i++) {
        /* Anyone with the heap can write a letter, so it is believed only of such a process. */
        struct request request = {targets, letter,
                                  find_sharing_thread(targets, RT_READ(letter->subject))};
        bool is_exec = RT_READ(letter->question) == RT_ASK_FOLLOW_EXEC;
        g_autoptr(GError) error = NULL;
        struct helper helper;
        if (request.tid)
            plan_for_process(targets, request.tid);
        if (request.tid &&
            helper_start(&helper, is_exec ? follow_exec : follow_loader, &request, &error)) {
            epoll_ctl(targets->events, EPOLL_CTL_ADD, helper.report,
                      &(struct epoll_event){.events = EPOLLIN});
            g_array_append_val(targets->helpers, helper);
        } else {
            engine_answer(letter);
        }
        warn_not_followed(targets, error);
    }
}

void finish_helpers(struct targets *targets, bool waiting)
{
    for (guint i = targets->helpers->len; i-- > 0;) {
        const struct helper *helper = &g_array_index(targets->helpers, struct helper, i);
        g_autoptr(GError) error = NULL;
        if (!waiting && poll(&(struct pollfd){helper->report, POLLIN, 0}, 1, 0) <= 0)
            continue;
        epoll_ctl(targets->events, EPOLL_CTL_DEL, helper->report, NULL);
        helper_finish(helper, &error);
        warn_not_followed(targets, error);
        g_array_remove_index_fast(targets->helpers, i);
    }
}
