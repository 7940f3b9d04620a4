#include "cli.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static mode_t mode_of_a_new_file(void)
{
    mode_t mask = umask(0);

    umask(mask);
    return 0666 & ~mask;
}

/* Beside the destination, since a rename cannot cross file systems. */
static FILE *open_temporary(output *out, mode_t mode)
{
    static const char name[] = ".fuseplan-XXXXXX";
    const char *slash = strrchr(out->destination, '/');
    size_t folder = slash ? (size_t)(slash + 1 - out->destination) : 0;
    char *path = malloc(folder + sizeof name);

    if (!path)
        return NULL;
    memcpy(path, out->destination, folder);
    memcpy(path + folder, name, sizeof name);

    int descriptor = mkstemp(path);

    if (descriptor < 0) {
        free(path);
        return NULL;
    }
    out->temporary = path;
    /* Some file systems have no modes, and the file is as good without. */
    (void)fchmod(descriptor, mode);
    return fdopen(descriptor, "wb");
}

static FILE *open_file(output *out)
{
    struct stat old;

    if (!out->path)
        return stdout;

    bool exists = stat(out->path, &old) == 0;

    /* A device or a pipe cannot be replaced, and a symbolic link should stay one. */
    if (exists && !S_ISREG(old.st_mode))
        return fopen(out->path, "wb");
    if (exists && access(out->path, W_OK) != 0)
        return NULL;
    out->destination = exists ? realpath(out->path, NULL) : strdup(out->path);
    if (!out->destination)
        return NULL;
    return open_temporary(out, exists ? old.st_mode & 0777 : mode_of_a_new_file());
}

static void check(output *out, bool succeeded)
{
    if (!succeeded && !out->cause)
        out->cause = errno ? errno : EIO;
}

static int write_bytes(void *context, const char *bytes, size_t size)
{
    output *out = context;

    if (!out->file && !out->cause)
        out->file = open_file(out);
    check(out, out->file && fwrite(bytes, 1, size, out->file) == size);
    return out->cause;
}

fp_sink output_sink(output *out)
{
    return (fp_sink){write_bytes, out};
}

fp_status finish_output(output *out, fp_status status, fp_error *error)
{
    if (out->file) {
        check(out, fflush(out->file) == 0 && !ferror(out->file));
        check(out, !out->temporary || fsync(fileno(out->file)) == 0);
        check(out, out->file == stdout || fclose(out->file) == 0);
    }
    if (out->temporary && status == FP_OK && !out->cause)
        check(out, rename(out->temporary, out->destination) == 0);
    if (out->temporary && (status != FP_OK || out->cause))
        unlink(out->temporary);
    free(out->temporary);
    free(out->destination);
    if (!out->cause)
        return status;
    return fail(error, FP_ERR_IO, "%s: cannot write: %s; check the path and the free space",
                out->path ? out->path : "standard output", strerror(out->cause));
}

bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}
