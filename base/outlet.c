/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for O_TMPFILE */
#define _GNU_SOURCE

#include "base/outlet.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BUFFER_SIZE = 1 << 16, FLUSH_STRIDE = 8 << 20 };

size_t fp_folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? (size_t)(slash - path) + 1 : 0;
}

bool fp_is_stream(const char *path)
{
    struct stat facts;

    return stat(path, &facts) == 0 && !S_ISREG(facts.st_mode);
}

static bool check(fp_outlet *out, bool succeeded)
{
    if (!succeeded && !out->cause)
        out->cause = errno ? errno : EIO;
    return !out->cause;
}

static bool is_file(const fp_outlet *out)
{
    return !out->sink && !out->is_stream;
}

static bool name_beside(const fp_outlet *out, const char *name, char path[PATH_MAX])
{
    int folder = (int)fp_folder_length(out->destination);

    errno = ENAMETOOLONG;
    return snprintf(path, PATH_MAX, "%.*s%s", folder, out->destination, name) < PATH_MAX;
}

static int open_folder(const fp_outlet *out, int flags)
{
    char folder[PATH_MAX];

    return name_beside(out, ".", folder) ? open(folder, flags | O_CLOEXEC, 0666) : -1;
}

/* A file without a name vanishes with its process, even one that is killed. */
static int open_nameless(const fp_outlet *out)
{
#ifdef O_TMPFILE
    if (access("/proc/self/fd", X_OK) == 0)
        return open_folder(out, O_TMPFILE | O_WRONLY);
#endif
    return -1;
}

static int open_named(fp_outlet *out)
{
    out->is_named = true;
    out->janitor = fp_janitor_start(out->temporary);
    return open(out->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

/* Beside the destination, since a rename cannot cross file systems. */
static bool choose_temporary_name(fp_outlet *out)
{
    char name[32];
    uint64_t number;

    if (!fp_unique_number(&number))
        return false;
    snprintf(name, sizeof name, ".fuseplan-%016" PRIx64, number);
    return name_beside(out, name, out->temporary);
}

static bool find_destination(fp_outlet *out, bool follows_link)
{
    if (follows_link)
        return realpath(out->path, out->destination);
    errno = ENAMETOOLONG;
    return snprintf(out->destination, PATH_MAX, "%s", out->path) < PATH_MAX;
}

static bool may_replace(const char *path, fp_replacement replacement)
{
    errno = EEXIST;
    return replacement != FP_REPLACE_NOTHING && access(path, W_OK) == 0;
}

void fp_outlet_open(fp_outlet *out, const char *path, fp_replacement replacement)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;

    *out =
        (fp_outlet){.path = path, .descriptor = -1, .is_stream = exists && !S_ISREG(old.st_mode)};
    if (out->is_stream) {
        out->descriptor = open(path, O_WRONLY | O_CLOEXEC);
        check(out, out->descriptor >= 0);
        return;
    }
    out->replaces = exists;
    if (!check(out, exists ? may_replace(path, replacement) : errno == ENOENT || errno == ELOOP) ||
        !check(out, find_destination(out, exists && replacement == FP_REPLACE_FILE)) ||
        !check(out, choose_temporary_name(out)))
        return;
    out->descriptor = open_nameless(out);
    if (out->descriptor < 0)
        out->descriptor = open_named(out);
    /* Some file systems have no modes, and the file is as good without. */
    if (check(out, out->descriptor >= 0) && exists)
        (void)fchmod(out->descriptor, old.st_mode & 0777);
}

/* Keeps the disk busy meanwhile, so that the sync has little left to wait for. */
static void advance(fp_outlet *out, uint64_t size)
{
    out->size += size;
#ifdef SYNC_FILE_RANGE_WRITE
    if (is_file(out) && out->size - out->flushed >= FLUSH_STRIDE) {
        sync_file_range(out->descriptor, (off_t)out->flushed, (off_t)(out->size - out->flushed),
                        SYNC_FILE_RANGE_WRITE);
        out->flushed = out->size;
    }
#endif
}

void fp_outlet_write(fp_outlet *out, const void *bytes, size_t size)
{
    if (out->sink && size > 0 && !out->cause) {
        out->cause = out->sink->write(out->sink->context, bytes, size);
        out->size += size;
    }
    for (size_t done = 0; !out->sink && done < size && !out->cause;) {
        ssize_t written = write(out->descriptor, (const char *)bytes + done, size - done);

        if (check(out, written > 0 || (written < 0 && errno == EINTR)) && written > 0) {
            done += (size_t)written;
            advance(out, (uint64_t)written);
        }
    }
}

static size_t at_most(uint64_t size, size_t limit)
{
    return size < limit ? (size_t)size : limit;
}

void fp_outlet_zeros(fp_outlet *out, uint64_t size)
{
    static const char zeros[4096];
    uint64_t end = out->size + size;

    if (is_file(out) && size > sizeof zeros &&
        check(out, ftruncate(out->descriptor, (off_t)end) == 0 &&
                       lseek(out->descriptor, (off_t)end, SEEK_SET) >= 0))
        out->size = end;
    while (out->size < end && !out->cause)
        fp_outlet_write(out, zeros, at_most(end - out->size, sizeof zeros));
}

/* How many bytes the kernel copied by itself; 0 where it cannot, whatever the reason. */
static size_t copy_in_kernel(fp_outlet *out, int source, uint64_t offset, uint64_t size)
{
    ssize_t copied = 0;

#ifdef __linux__
    if (is_file(out))
        copied = copy_file_range(source, &(off64_t){(off64_t)offset}, out->descriptor, NULL,
                                 at_most(size, FLUSH_STRIDE), 0);
#endif
    if (copied <= 0)
        return 0;
    advance(out, (uint64_t)copied);
    return (size_t)copied;
}

static bool copy_data(fp_outlet *out, int source, uint64_t at, uint64_t end)
{
    char buffer[BUFFER_SIZE];

    for (size_t copied = 1; at < end && copied > 0 && !out->cause; at += copied)
        copied = copy_in_kernel(out, source, at, end - at);
    while (at < end && !out->cause) {
        ssize_t got = pread(source, buffer, at_most(end - at, sizeof buffer), (off_t)at);

        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return false;
        fp_outlet_write(out, buffer, (size_t)got);
        at += (uint64_t)got;
    }
    return true;
}

/* Where the next data or hole starts, up to `end`. A file system that cannot tell has no holes. */
static uint64_t next_boundary(int source, uint64_t at, uint64_t end, int whence)
{
    off_t found = lseek(source, (off_t)at, whence);

    if (found < 0)
        return whence == SEEK_DATA && errno != ENXIO ? at : end;
    return (uint64_t)found < end ? (uint64_t)found : end;
}

bool fp_outlet_copy(fp_outlet *out, int source, uint64_t offset, uint64_t size)
{
    uint64_t end = offset + size;
    struct stat facts;

    for (uint64_t at = offset; at < end && !out->cause;) {
        uint64_t data = next_boundary(source, at, end, SEEK_DATA);

        fp_outlet_zeros(out, data - at);
        at = next_boundary(source, data, end, SEEK_HOLE);
        if (!copy_data(out, source, data, at))
            return false;
    }
    /* What lies past the end of a file that has shrunk looks like a hole. */
    return fstat(source, &facts) == 0 && (uint64_t)facts.st_size >= end;
}

static int write_for_sink(void *context, const char *bytes, size_t size)
{
    fp_outlet *out = context;

    fp_outlet_write(out, bytes, size);
    return out->cause;
}

fp_sink fp_outlet_sink(fp_outlet *out)
{
    return (fp_sink){write_for_sink, out};
}

void fp_outlet_sync(fp_outlet *out)
{
    if (is_file(out) && !out->cause)
        check(out, fsync(out->descriptor) == 0);
}

static bool link_as(const fp_outlet *out, const char *path)
{
    char handle[32];

    snprintf(handle, sizeof handle, "/proc/self/fd/%d", out->descriptor);
    return linkat(AT_FDCWD, handle, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

static bool take_name(const fp_outlet *out)
{
    if (!out->is_named && !out->replaces && link_as(out, out->destination))
        return true;
    return (out->is_named || link_as(out, out->temporary)) &&
           rename(out->temporary, out->destination) == 0;
}

int fp_outlet_place(const fp_outlet *out)
{
    if (!is_file(out))
        return 0;
    if (!take_name(out))
        return errno;

    /* So that files survive a power cut in the order in which they were placed. */
    int folder = open_folder(out, O_RDONLY);

    if (folder >= 0) {
        (void)fsync(folder);
        close(folder);
    }
    return 0;
}

bool fp_outlet_is_placed(const fp_outlet *out)
{
    struct stat own, there;

    return is_file(out) && fstat(out->descriptor, &own) == 0 &&
           stat(out->destination, &there) == 0 && own.st_dev == there.st_dev &&
           own.st_ino == there.st_ino;
}

static const char *advice_for(int cause)
{
    switch (cause) {
    case ENOENT:
        return "make its folder first";
    case EACCES:
    case EPERM:
    case EROFS:
        return "choose a place that you may write to";
    case EISDIR:
        return "name a file in it";
    default:
        return "check the path and the free space";
    }
}

fp_status fp_outlet_close(fp_outlet *out, fp_status status, fp_error *error)
{
    if (!out->sink && out->descriptor >= 0)
        close(out->descriptor);
    if (is_file(out) && out->descriptor >= 0)
        unlink(out->temporary);
    fp_janitor_dismiss(&out->janitor);
    if (!out->cause)
        return status;
    if (out->sink)
        return fp_fail(error, FP_ERR_IO, "cannot write: %s", strerror(out->cause));
    fp_error_set(error, FP_ERR_IO, "cannot write: %s; %s", strerror(out->cause),
                 advice_for(out->cause));
    fp_error_prefix(error, "%s", out->path);
    return FP_ERR_IO;
}
