/* What the library does when it is loaded, so that a model finds its kernels in it. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

/* ---- Other libraries in this file: see fuseplan's backends/onnxruntime/bundle.h
 * ----------------------- */

static void *inner_library;
static int inner_file = -1; /* open while it is loaded, or another file could get the same name */

static void load_inner_library(const char *path)
{
    static const char signature[16] = "fuseplan bundle";
    struct {
        int64_t start;
        char signature[sizeof signature];
    } last;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    off_t end = lseek(file, -(off_t)sizeof last, SEEK_END);

    if (end > 0 && read(file, &last, sizeof last) == sizeof last &&
        memcmp(last.signature, signature, sizeof signature) == 0) {
        off_t start = last.start;
        char name[32];

        inner_file = (int)syscall(SYS_memfd_create, "inner-kernels.so", 1 /* MFD_CLOEXEC */);
        while (start < end && sendfile(inner_file, file, &start, (size_t)(end - start)) > 0)
            continue;
        snprintf(name, sizeof name, "/proc/self/fd/%d", inner_file);
        inner_library = start == end ? dlopen(name, RTLD_NOW) : NULL;
    }
    if (file >= 0)
        close(file);
}

/* One that was made for another CPU refuses, which must not fail the models of this one. */
static void register_inner_library(void *options, const api_base *base)
{
    typedef status *entry(void *options, const api_base *base);
    entry *enrol = inner_library ? (entry *)dlsym(inner_library, "RegisterCustomOps") : NULL;
    status *failure = enrol ? enrol(options, base) : NULL;

    if (failure)
        ((void (*)(status *))runtime[API_ReleaseStatus])(failure);
}

/* ---- This library's names -------------------------------------------------------------------- */

/* Before glibc's dlopen looks at a file, it compares the path, as text, with each name by which a
 * loaded library was ever opened. So "./model.so" would go on meaning this library after the file
 * was replaced, or in another working folder. Without those names it compares the files, which is
 * right. No function gives them, let alone takes them away, so this is glibc's own record, whose
 * start has been the same since 2.4. If it looks any different, it is left alone. */
typedef struct alias {
    char *name;
    struct alias *next;
} alias;

typedef struct {
    struct link_map map;
    struct link_map *itself;
    long namespace_id;
    alias *aliases;
} loader_record;

static loader_record *record;
static char *first_name;

/* By way of a pipe, which fails where a store would crash. */
SELDOM int is_writable(void *byte)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return 0;

    int is_copied = write(ends[1], byte, 1) == 1 && read(ends[0], byte, 1) == 1;

    close(ends[0]);
    close(ends[1]);
    return is_copied;
}

static void forget_aliases(void)
{
    for (alias *each = record ? record->aliases : NULL; each; each = each->next)
        if (*each->name && is_writable(each->name))
            *each->name = '\0';
}

/* Debuggers find the file by this name, so it becomes a spelling that nobody would ask for. */
static void change_name(void)
{
#if defined(__GLIBC__)
    static char spelling[4096];
    void *map;

    if (!dladdr1(spelling, &(Dl_info){0}, &map, RTLD_DL_LINKMAP))
        return;

    loader_record *found = map;
    char *name = found->map.l_name;

    if (found->itself != map || (unsigned long)found->namespace_id > 255 || !*name ||
        !is_writable(&found->map.l_name) ||
        snprintf(spelling, sizeof spelling, "%s/.//%s", *name == '/' ? "" : ".", name) >=
            (int)sizeof spelling)
        return;
    record = found;
    first_name = name;
    record->map.l_name = spelling;
#endif
}

/* ---- Loading and unloading ------------------------------------------------------------------- */

__attribute__((constructor)) static void on_load(void)
{
    Dl_info self;

    if (dladdr(&inner_library, &self))
        load_inner_library(self.dli_fname);
    change_name();
}

__attribute__((destructor)) static void on_unload(void)
{
    if (record)
        record->map.l_name = first_name; /* glibc frees it */
    if (inner_library)
        dlclose(inner_library);
    if (inner_file >= 0)
        close(inner_file);
}

SELDOM status *register_library(void *options, const api_base *base, const char *domain,
                                const kernel_op *const *operators)
{
    forget_aliases();
    PASS_ON(register_operators(options, base, domain, operators));
    register_inner_library(options, base);
    return NULL;
}
