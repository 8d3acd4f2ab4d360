#include "output/output.h"

#include "util/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    PIECE = 256 << 10,
    MOST_IN_MEMORY = 16 << 20,
    SETTLING_US = 50 * 1000,
    PATIENCE_US = 1000 * 1000, /* with a reader, once the user has asked to stop */
};

#define MOST_ON_DISK (16ULL << 30)

struct output {
    struct output_options options;
    GString *gathered;
    bool hurried;
    uint64_t file_number, file_size;
    atomic_bool abandoned;
    GThread *writer;

    GMutex lock; /* of the rest */
    GCond changed;
    int fd;
    GString *waiting; /* older than all that is on disk */
    int spill;
    uint64_t spill_start, spill_end;
    uint64_t pieces_written;
    bool is_writing, closing;
    GError *failure;
};

static bool write_all(int fd, const char *bytes, size_t length)
{
    while (length) {
        ssize_t written = write(fd, bytes, length);
        if (written < 0 && (errno != EAGAIN || poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1) < 0))
            return false;
        bytes += MAX(written, 0);
        length -= (size_t)MAX(written, 0);
    }
    return true;
}

static bool has_backlog(const struct output *output)
{
    return !output->failure && (output->waiting->len || output->spill_start < output->spill_end);
}

/* Gives the oldest of the backlog in exchange for the empty `piece`. */
static GString *take_piece(struct output *output, GString *piece)
{
    if (output->waiting->len) {
        GString *taken = output->waiting;
        output->waiting = piece;
        return taken;
    }
    g_string_set_size(piece, MIN(output->spill_end - output->spill_start, PIECE));
    if (pread(output->spill, piece->str, piece->len, (off_t)output->spill_start) !=
        (ssize_t)piece->len) {
        fail_errno(&output->failure, "cannot read queued output back");
        return g_string_truncate(piece, 0);
    }
    fallocate(output->spill, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)output->spill_start,
              (off_t)piece->len);
    output->spill_start += piece->len;
    return piece;
}

static void *run_writer(void *data)
{
    struct output *output = data;
    g_autoptr(GString) piece = g_string_new("");
    g_mutex_lock(&output->lock);
    while (has_backlog(output) || !output->closing) {
        if (!has_backlog(output)) {
            g_cond_wait(&output->changed, &output->lock);
            continue;
        }
        piece = take_piece(output, g_string_truncate(piece, 0));
        output->is_writing = true;
        for (size_t done = 0; done < piece->len && !output->failure; done += PIECE) {
            g_mutex_unlock(&output->lock);
            int failure =
                write_all(output->fd, piece->str + done, MIN(piece->len - done, PIECE)) ? 0 : errno;
            g_mutex_lock(&output->lock);
            output->pieces_written++;
            if ((errno = failure) && !output->failure)
                fail_errno(&output->failure, "cannot write the output");
        }
        output->is_writing = false;
        g_cond_broadcast(&output->changed);
    }
    g_mutex_unlock(&output->lock);
    return NULL;
}

static bool is_busy(const struct output *output)
{
    return has_backlog(output) || (output->is_writing && !output->failure);
}

/* With the lock held. */
static void wait_for_writer(struct output *output)
{
    uint64_t before = output->pieces_written;
    bool was_abandoned = output->abandoned;
    g_cond_wait_until(&output->changed, &output->lock, g_get_monotonic_time() + PATIENCE_US);
    if (was_abandoned && output->pieces_written == before && is_busy(output))
        fail(&output->failure, "interrupted while the output's reader was not reading, so the rest "
                               "of the output is lost");
}

static char *file_name(const struct output *output, uint64_t number)
{
    return output->options.rotation_size
               ? g_strdup_printf("%s.%" PRIu64, output->options.path, number)
               : g_strdup(output->options.path);
}

static bool open_file(struct output *output, GError **error)
{
    g_autofree char *name = file_name(output, output->file_number);
    output->file_size = 0;
    output->fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return output->fd >= 0 || fail_errno(error, "cannot open %s", name);
}

struct output *output_open(const struct output_options *options, GError **error)
{
    g_autofree struct output *output = g_new(struct output, 1);
    *output = (struct output){.options = *options, .fd = STDOUT_FILENO, .spill = -1};
    if (options->path && !open_file(output, error))
        return NULL;
    output->gathered = g_string_new("");
    output->waiting = g_string_new("");
    output->writer = thread_start("output", run_writer, output, error);
    return output->writer ? g_steal_pointer(&output) : NULL;
}

static void spill(struct output *output, const GString *text)
{
    if (output->spill < 0)
        output->spill = open(g_getenv("TMPDIR") ? g_getenv("TMPDIR") : "/var/tmp",
                             O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (output->spill_end - output->spill_start > MOST_ON_DISK)
        fail(&output->failure, "the output's reader is more than %llu GiB behind",
             MOST_ON_DISK >> 30);
    else if (output->spill < 0 || !write_all(output->spill, text->str, text->len))
        fail_errno(&output->failure, "the output's reader is behind, and the rest cannot be queued "
                                     "on disk (TMPDIR says where)");
    output->spill_end += text->len;
}

static bool is_full(const struct output *output)
{
    return !output->failure &&
           (output->waiting->len >= MOST_IN_MEMORY || output->spill_start < output->spill_end);
}

void output_flush(struct output *output)
{
    if (!output->gathered->len)
        return;
    g_mutex_lock(&output->lock);
    while (is_full(output) && !output->hurried)
        wait_for_writer(output);
    if (is_full(output))
        spill(output, output->gathered);
    else if (!output->failure)
        g_string_append_len(output->waiting, output->gathered->str, (gssize)output->gathered->len);
    g_cond_broadcast(&output->changed);
    g_mutex_unlock(&output->lock);
    g_string_truncate(output->gathered, 0);
}

void output_write(struct output *output, const char *bytes, size_t length)
{
    if (output->options.rotation_size && output->file_size &&
        output->file_size + length > output->options.rotation_size)
        output_rotate(output);
    output->file_size += length;
    g_string_append_len(output->gathered, bytes, (gssize)length);
    if (output->gathered->len >= PIECE)
        output_flush(output);
}

void output_settle(struct output *output)
{
    output_flush(output);
    int64_t deadline = g_get_monotonic_time() + SETTLING_US;
    g_mutex_lock(&output->lock);
    while (is_busy(output) && g_cond_wait_until(&output->changed, &output->lock, deadline))
        continue;
    g_mutex_unlock(&output->lock);
}

/* Returns with the lock held. */
static void write_everything(struct output *output)
{
    output_flush(output);
    g_mutex_lock(&output->lock);
    while (is_busy(output))
        wait_for_writer(output);
}

void output_rotate(struct output *output)
{
    if (!output->options.rotation_size)
        return;
    write_everything(output);
    if (!output->failure) {
        close(output->fd);
        output->file_number++;
        open_file(output, &output->failure);
    }
    g_mutex_unlock(&output->lock);
    if (output->options.files_kept && output->file_number >= output->options.files_kept) {
        g_autofree char *oldest =
            file_name(output, output->file_number - output->options.files_kept);
        unlink(oldest);
    }
}

void output_set_hurried(struct output *output, bool hurried)
{
    output->hurried = hurried;
}

bool output_has_failed(struct output *output)
{
    g_mutex_lock(&output->lock);
    bool failed = output->failure;
    g_mutex_unlock(&output->lock);
    return failed;
}

void output_abandon(struct output *output)
{
    output->abandoned = true;
}

bool output_close(struct output *output, GError **error)
{
    write_everything(output);
    output->closing = true;
    bool is_stuck = output->is_writing;
    if (!output->failure && output->options.path && close(output->fd) < 0)
        fail_errno(&output->failure, "cannot write the output");
    bool succeeded = !output->failure;
    if (!succeeded)
        g_propagate_error(error, g_error_copy(output->failure));
    g_cond_broadcast(&output->changed);
    g_mutex_unlock(&output->lock);
    if (is_stuck)
        return succeeded;
    g_thread_join(output->writer);
    g_clear_error(&output->failure);
    g_string_free(output->gathered, true);
    g_string_free(output->waiting, true);
    close(output->spill);
    g_free(output);
    return succeeded;
}
