/* Debian compiles the archives of igraph and jansson for programs, where the standard streams lie
 * at a fixed distance from the code. A shared library has to hold them itself, so the linker's
 * --wrap points the archives at these copies. */
#include <stdio.h>

#define OWN_COPY(stream)                                                                           \
    extern FILE *real_##stream __asm__("__real_" #stream);                                         \
    FILE *own_##stream __asm__("__wrap_" #stream);

OWN_COPY(stdin)
OWN_COPY(stdout)
OWN_COPY(stderr)

__attribute__((constructor)) static void copy_streams(void)
{
    own_stdin = real_stdin;
    own_stdout = real_stdout;
    own_stderr = real_stderr;
}
