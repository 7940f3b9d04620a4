#include "base/batch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

fp_outlet *fp_batch_add(fp_batch *batch, const char *path, fp_replacement replacement)
{
    fp_outlet *out = &batch->files[batch->count++];

    fp_outlet_open(out, path, replacement);
    return out;
}

static void remove_obsolete(const fp_batch *batch)
{
    if (*batch->obsolete)
        unlink(batch->obsolete);
}

/* Returns 0, or the errno of the first failure. */
static int place_all(const fp_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        int cause = fp_outlet_place(&batch->files[i]);

        if (cause)
            return cause;
    }
    remove_obsolete(batch);
    return 0;
}

/* Replacing a file takes a temporary name, and no system call replaces two. So a child does it, in
 * a process group of its own: whatever signal this process gets, the child goes on to the end. */
static int place_all_in_child(const fp_batch *batch)
{
    /* A host that ignores SIGCHLD gets no exit status, and an emulator shares no memory. */
    volatile int cause = EINTR;
    sigset_t all, before;
    int status;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    /* NOLINTBEGIN(clang-analyzer-unix.Vfork): it makes only system calls, and runs no handler. */
    pid_t child = vfork();

    if (child == 0) {
        setpgid(0, 0);
        cause = place_all(batch);
        _exit(cause);
    }
    /* NOLINTEND(clang-analyzer-unix.Vfork) */
    if (child < 0)
        cause = place_all(batch);
    else if (waitpid(child, &status, 0) == child && WIFEXITED(status))
        cause = WEXITSTATUS(status);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return cause;
}

/* As far as that can be done. `old` is the file that was replaced, if it could be opened. */
static void take_back(const fp_outlet *placed, int old)
{
    struct stat facts;
    fp_outlet out;

    if (!placed->replaces)
        unlink(placed->destination);
    if (old < 0 || fstat(old, &facts) != 0)
        return;
    fp_outlet_open(&out, placed->destination, FP_REPLACE_NAME);

    bool is_copied = fp_outlet_copy(&out, old, 0, (uint64_t)facts.st_size);

    fp_outlet_sync(&out);
    if (is_copied && !out.cause)
        (void)fp_outlet_place(&out);
    (void)fp_outlet_close(&out, FP_OK, NULL);
}

static void commit(fp_batch *batch)
{
    size_t needed = batch->count - batch->optional, placed = needed;
    int old[FP_BATCH_SIZE];

    for (size_t i = 0; i < batch->count; i++) {
        fp_outlet_sync(&batch->files[i]);
        if (batch->files[i].cause)
            return;
    }
    for (size_t i = 0; i < needed; i++)
        old[i] = i + 1 < needed && batch->files[i].replaces
                     ? open(batch->files[i].destination, O_RDONLY | O_CLOEXEC)
                     : -1;

    int cause = place_all_in_child(batch);

    while (cause && placed > 0 && !fp_outlet_is_placed(&batch->files[placed - 1]))
        placed--;
    if (placed < needed)
        batch->files[placed].cause = cause;
    else if (cause)
        remove_obsolete(batch);
    for (size_t i = needed; i-- > 0;) {
        if (i < placed && placed < needed)
            take_back(&batch->files[i], old[i]);
        if (old[i] >= 0)
            close(old[i]);
    }
}

fp_status fp_batch_finish(fp_batch *batch, fp_status status, fp_error *error)
{
    if (status == FP_OK && batch->count > 0)
        commit(batch);
    for (size_t i = 0; i < batch->count; i++)
        status = fp_outlet_close(&batch->files[i], status, error);
    return status;
}
