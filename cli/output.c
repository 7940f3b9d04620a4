#include "cli.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

static int write_to_stream(void *context, const char *bytes, size_t size)
{
    return fwrite(bytes, 1, size, context) == size ? 0 : errno;
}

fp_sink stream_sink(FILE *stream)
{
    return (fp_sink){write_to_stream, stream};
}

void print_pass_time(void *context, const char *pass, uint64_t nanoseconds)
{
    (void)context;
    /* As a comment, so that a dump beside it still reads back. */
    fprintf(stderr, "# %-12s %10.3f ms\n", pass, (double)nanoseconds / 1e6);
}

static int print_warning(void *context, const char *bytes, size_t size)
{
    (void)context;
    fprintf(stderr, "fuseplan: warning: %.*s\n", (int)size, bytes);
    return 0;
}

fp_sink warning_sink(void)
{
    return (fp_sink){print_warning};
}

fp_status finish_stdout(fp_status status, fp_error *error)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    return fail(error, FP_ERR_IO, "standard output: cannot write: %s; check the free space",
                strerror(errno));
}

bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}
