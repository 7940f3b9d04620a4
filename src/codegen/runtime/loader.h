/* What the library does when it is loaded, so that a model finds its kernels in it. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

/* ---- Other libraries in this file: see fuseplan's src/codegen/bundle.h ----------------------- */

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

/* ---- Loading and unloading ------------------------------------------------------------------- */

__attribute__((constructor)) static void on_load(void)
{
    Dl_info self;

    if (dladdr(&inner_library, &self))
        load_inner_library(self.dli_fname);
}

__attribute__((destructor)) static void on_unload(void)
{
    if (inner_library)
        dlclose(inner_library);
    if (inner_file >= 0)
        close(inner_file);
}

SELDOM status *register_library(void *options, const api_base *base, const char *domain,
                                const kernel_op *const *operators)
{
    PASS_ON(register_operators(options, base, domain, operators));
    register_inner_library(options, base);
    return NULL;
}
