#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* No ONNX model is this large. */
#define LARGEST_STREAM ((size_t)1 << 31)

enum {
    FIRST_READ_SIZE = 65536,
    /* Touching one byte of a mapped file can bring in this much around it. */
    LARGEST_PAGE = 2 << 20,
    EVICTION_STRIDE = 256 << 10,
};

static const char *advice_for(const char *path, int cause)
{
    struct stat facts;

    switch (cause) {
    case ENOENT:
    case ENOTDIR:
        return lstat(path, &facts) == 0 ? "this link leads to no file; download the file again"
                                        : "no such file; check the path";
    case EACCES:
    case EPERM:
        return "permission denied; make the file readable";
    case EISDIR:
        return "this is a directory; name a file in it";
    default:
        return NULL;
    }
}

static fp_status cannot_read(const char *path, int cause, fp_error *error)
{
    const char *advice = advice_for(path, cause);
    char reason[128];

    if (advice) {
        fp_error_set(error, FP_ERR_IO, "%s", advice);
    } else {
        if (strerror_r(cause, reason, sizeof reason) != 0)
            reason[0] = '\0';
        fp_error_set(error, FP_ERR_IO, "cannot be read (%s); check the path", reason);
    }
    fp_error_prefix(error, "%s", path);
    return FP_ERR_IO;
}

static fp_status too_long(const char *path, size_t limit, fp_error *error)
{
    fp_error_set(error, FP_ERR_LIMIT, "a stream must end before %zu MiB; save it to a file first",
                 limit >> 20);
    fp_error_prefix(error, "%s", path);
    return FP_ERR_LIMIT;
}

fp_status fp_read_to_end(fp_arena *arena, const char *path, int descriptor, size_t limit,
                         fp_blob *contents, fp_error *error)
{
    char *bytes = NULL;
    size_t size = 0, capacity = 0;
    struct stat facts;

    if (fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode) &&
        (uintmax_t)facts.st_size >= limit)
        limit = SIZE_MAX;
    for (;;) {
        if (size >= limit)
            return too_long(path, limit, error);
        if (size == capacity) {
            capacity = capacity ? capacity * 2 : FIRST_READ_SIZE;
            bytes = fp_arena_grow(arena, bytes, size, capacity);
            FP_TRY_ALLOC(bytes);
        }

        ssize_t got = read(descriptor, bytes + size, capacity - size);

        if (got == 0)
            break;
        if (got > 0)
            size += (size_t)got;
        else if (errno != EINTR)
            return cannot_read(path, errno, error);
    }
    *contents = (fp_blob){bytes, size};
    return FP_OK;
}

/* False also for an empty file, and on a file system that cannot map. */
static bool map(int descriptor, fp_file *file)
{
    struct stat facts;

    if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode) ||
        (uintmax_t)facts.st_size > SIZE_MAX)
        return false;

    void *bytes = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);

    if (bytes == MAP_FAILED)
        return false;
    *file = (fp_file){{bytes, (size_t)facts.st_size}, fp_file_unmap};
    return true;
}

static bool is_standard_input(const char *path)
{
    return strcmp(path, "/dev/stdin") == 0;
}

static int open_to_read(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);

    /* Standard input cannot be opened again if it is a socket, or another user's pipe. */
    if (descriptor < 0 && is_standard_input(path))
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    return descriptor;
}

fp_status fp_file_open(fp_arena *arena, const char *path, fp_file *file, fp_error *error)
{
    int descriptor = open_to_read(path);

    *file = (fp_file){0};
    if (descriptor < 0)
        return cannot_read(path, errno, error);

    fp_status status =
        !is_standard_input(path) && map(descriptor, file)
            ? FP_OK
            : fp_read_to_end(arena, path, descriptor, LARGEST_STREAM, &file->contents, error);

    close(descriptor);
    if (status != FP_OK || file->contents.size > 0)
        return status;
    fp_error_set(error, FP_ERR_IO, "the file is empty; download or export it again");
    fp_error_prefix(error, "%s", path);
    return FP_ERR_IO;
}

void fp_file_unmap(fp_blob contents)
{
    munmap((void *)contents.bytes, contents.size);
}

void fp_file_evict(fp_blob part)
{
    size_t before = (uintptr_t)part.bytes % (size_t)sysconf(_SC_PAGESIZE);

    madvise((char *)part.bytes - before, before + part.size, MADV_DONTNEED);
}

void fp_window_move(fp_window *window, const void *place)
{
    size_t offset = (uintptr_t)place - (uintptr_t)window->mapped.bytes, size = window->mapped.size;
    size_t low = offset < window->resident ? offset : window->resident;
    size_t high = offset < window->resident ? window->resident : offset;

    if (offset > size || high - low < EVICTION_STRIDE)
        return;
    low = low > LARGEST_PAGE ? low - LARGEST_PAGE : 0;
    high = size - high > LARGEST_PAGE ? high + LARGEST_PAGE : size;
    fp_file_evict((fp_blob){(const char *)window->mapped.bytes + low, high - low});
    window->resident = offset;
}

fp_status fp_file_read(fp_arena *arena, const char *path, fp_blob *contents, fp_error *error)
{
    fp_file file;

    FP_TRY(fp_file_open(arena, path, &file, error));
    *contents = file.contents;
    if (!file.release)
        return FP_OK;
    contents->bytes = fp_arena_copy(arena, file.contents.bytes, file.contents.size, 1);
    file.release(file.contents);
    return contents->bytes ? FP_OK : FP_ERR_NOMEM;
}
