/* Stands in for both NVIDIA's driver and NVRTC, so that the library's own code compiles, loads and
 * launches its own CUDA text with no GPU. A "cubin" is a shared library for the host, made by the
 * command in $FUSEPLAN_EMULATOR_COMPILE.
 *
 * Device 0 is an sm_90, device 1 an sm_80, and device 2 too old. */
#define _GNU_SOURCE /* NOLINT: for memfd_create */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../backends/cuda/vendor.h"
#include "fibres.h"

#define FP_VENDOR(library, name, parameters) int name parameters;
#include "../../backends/cuda/vendor.def"

enum { INVALID_VALUE = 1, INVALID_DEVICE = 101, INVALID_IMAGE = 200, INVALID_CONTEXT = 201 };
enum { MOST_CONTEXTS = 8, MOST_PARAMETERS = 512, MOST_SHARED = 48 << 10 };

/* ---- The driver ---- */

typedef struct {
    void *library, *context;
    emulated_kernel kernel;
} module;

typedef struct {
    const module *from; /* NULL for a copy */
    unsigned blocks;
    bool starts_early;
    struct {
        void *to, *from;
        size_t bytes;
    } copy;
    int64_t words[MOST_PARAMETERS];
} launch;

static int architectures[] = {90, 80, 75};
static _Thread_local void *contexts[MOST_CONTEXTS];
static _Thread_local int depth;
static pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;

/* For the tests. While there is a recorder, it takes each launch, as a stream that captures. */
uint64_t emulator_launches, emulator_early_launches, emulator_copies, emulator_modules;
int emulator_driver_version = 13000;
void *emulator_last_stream;
void (*emulator_recorder)(const launch *launch, size_t size);
int emulator_run(const launch *what);

int cuInit(unsigned flags)
{
    return flags == 0 ? 0 : INVALID_VALUE;
}

int cuDriverGetVersion(int *version)
{
    *version = emulator_driver_version;
    return 0;
}

int cuGetErrorName(int result, const char **name)
{
    *name = result == INVALID_CONTEXT ? "CUDA_ERROR_INVALID_CONTEXT"
            : result == DIVERGED      ? "only some threads reached a barrier or a shuffle"
            : result == DID_NOT_WAIT  ? "a thread did not wait for the kernel before"
                                      : "an error of the emulator's";
    return 0;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return ordinal >= 0 && ordinal < (int)(sizeof architectures / sizeof(int)) ? 0 : INVALID_DEVICE;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    *value = attribute == FP_CUDA_CAPABILITY_MAJOR ? architectures[device] / 10
                                                   : architectures[device] % 10;
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    *context = &architectures[device];
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    return cuDeviceGet(&device, device);
}

int cuCtxGetCurrent(void **context)
{
    *context = contexts[depth];
    return 0;
}

int cuCtxPushCurrent_v2(void *context)
{
    if (depth + 1 == MOST_CONTEXTS)
        return INVALID_CONTEXT;
    contexts[++depth] = context;
    return 0;
}

int cuCtxPopCurrent_v2(void **context)
{
    if (depth == 0)
        return INVALID_CONTEXT;
    *context = contexts[depth--];
    return 0;
}

int cuModuleUnload(void *loaded)
{
    module *m = loaded;

    if (m->library)
        dlclose(m->library);
    free(m);
    __atomic_fetch_sub(&emulator_modules, 1, __ATOMIC_RELAXED);
    return 0;
}

/* An image is its size, then a library. */
int cuModuleLoadData(void **loaded, const void *image)
{
    static unsigned serial;
    char path[128];
    size_t size;

    if (depth == 0)
        return INVALID_CONTEXT;
    memcpy(&size, image, sizeof size);

    int file = memfd_create("kernel", MFD_CLOEXEC);
    module *m = calloc(1, sizeof *m);
    size_t end = (size_t)snprintf(path, sizeof path, "/proc/%d/fd/", getpid());

    if (!m)
        return INVALID_IMAGE;
    /* dlopen knows a library by the text of its path, and a descriptor's number is used again. */
    for (unsigned bits = __atomic_add_fetch(&serial, 1, __ATOMIC_RELAXED); bits; bits /= 2)
        end += (size_t)snprintf(path + end, sizeof path - end, bits % 2 ? "./" : "/");
    snprintf(path + end, sizeof path - end, "%d", file);
    if (write(file, (const char *)image + sizeof size, size) == (ssize_t)size)
        m->library = dlopen(path, RTLD_NOW);
    close(file);
    m->context = contexts[depth];
    *loaded = m;
    __atomic_fetch_add(&emulator_modules, 1, __ATOMIC_RELAXED);
    return m->library ? 0 : INVALID_IMAGE;
}

int cuModuleGetFunction(void **function, void *loaded, const char *name)
{
    module *m = loaded;
    void *thread = dlsym(m->library, "thread");

    memcpy((void *)&m->kernel.thread, (const void *)&thread, sizeof thread);
    m->kernel.threads = *(const unsigned *)dlsym(m->library, "block_threads");
    m->kernel.shared_bytes = *(const unsigned *)dlsym(m->library, "shared_bytes");
    m->kernel.shared = dlsym(m->library, "shared_memory");
    *function = m;
    return dlsym(m->library, name) && m->kernel.shared_bytes <= MOST_SHARED ? 0 : INVALID_IMAGE;
}

int emulator_run(const launch *what)
{
    if (!what->from) {
        memcpy(what->copy.to, what->copy.from, what->copy.bytes);
        return 0;
    }
    pthread_mutex_lock(&device_lock);
    emulator_launches++;
    emulator_early_launches += what->starts_early;

    int result = run_grid(&what->from->kernel, what->blocks, what->words, what->starts_early);

    pthread_mutex_unlock(&device_lock);
    return result;
}

static int queue(const launch *what, void *stream)
{
    emulator_last_stream = stream;
    if (!emulator_recorder)
        return emulator_run(what);
    emulator_recorder(what, sizeof *what);
    return 0;
}

int cuLaunchKernelEx(const fp_cuda_launch_config *config, void *function, void **parameters,
                     void **extra)
{
    launch own = {function, config->grid[0]};
    const int *architecture = contexts[depth];

    if (architecture != own.from->context)
        return INVALID_CONTEXT;
    if (own.blocks == 0 || config->block[0] != own.from->kernel.threads ||
        config->grid[1] * config->grid[2] * config->block[1] * config->block[2] != 1 ||
        config->shared_bytes || extra)
        return INVALID_VALUE;
    for (unsigned i = 0; i < config->attribute_count; i++) {
        if (config->attributes[i].id != FP_CUDA_MAY_START_EARLY || *architecture < 90)
            return INVALID_VALUE;
        own.starts_early = config->attributes[i].value.flag;
    }
    for (int i = own.from->kernel.thread(NULL); i-- > 0;)
        memcpy(&own.words[i], parameters[i], sizeof *own.words);
    return queue(&own, config->stream);
}

int cuMemcpyDtoDAsync_v2(int64_t to, int64_t from, size_t bytes, void *stream)
{
    launch own = {.copy.bytes = bytes};

    memcpy((void *)&own.copy.to, &to, sizeof to);
    memcpy((void *)&own.copy.from, &from, sizeof from);
    __atomic_fetch_add(&emulator_copies, 1, __ATOMIC_RELAXED);
    return depth == 0 ? INVALID_CONTEXT : queue(&own, stream);
}

/* ---- NVRTC ---- */

typedef struct {
    char *source, *output;
    size_t size;
} program;

/* Another command makes other libraries, so the cache has to tell them apart. */
int nvrtcVersion(int *major, int *minor)
{
    unsigned hash = 0;

    for (const char *c = getenv("FUSEPLAN_EMULATOR_COMPILE"); c && *c; c++)
        hash = hash * 31 + (unsigned char)*c;
    *major = 0;
    *minor = (int)(hash / 2);
    return 0;
}

int nvrtcCreateProgram(void **made, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *header_names)
{
    program *p = calloc(1, sizeof *p);

    *made = p;
    if (p)
        p->source = strdup(source);
    return !p || !p->source || !name || header_count || headers || header_names;
}

int nvrtcDestroyProgram(void **made)
{
    program *p = *made;

    free(p->source);
    free(p->output);
    free(p);
    *made = NULL;
    return 0;
}

/* The command reads the source, and prints the library or else its complaints. */
int nvrtcCompileProgram(void *made, int option_count, const char *const *options)
{
    program *p = made;
    int file = memfd_create("source", MFD_CLOEXEC);
    char *command = NULL, chunk[4096];
    FILE *compiler = NULL;

    dprintf(file, "%s", p->source);
    if (option_count > 0 &&
        asprintf(&command, "%s %s < /proc/%d/fd/%d", getenv("FUSEPLAN_EMULATOR_COMPILE"),
                 options[0], getpid(), file) > 0)
        compiler = popen(command, "re"); /* NOLINT(cert-env33-c) */

    FILE *output = open_memstream(&p->output, &p->size);

    for (size_t count; compiler && (count = fread(chunk, 1, sizeof chunk, compiler));)
        fwrite(chunk, 1, count, output);
    fclose(output);

    int status = compiler ? pclose(compiler) : 1;

    free(command);
    close(file);
    return status != 0;
}

int nvrtcGetProgramLogSize(void *made, size_t *size)
{
    *size = ((program *)made)->size + 1;
    return 0;
}

int nvrtcGetProgramLog(void *made, char *log)
{
    memcpy(log, ((program *)made)->output, ((program *)made)->size + 1);
    return 0;
}

int nvrtcGetCUBINSize(void *made, size_t *size)
{
    *size = sizeof *size + ((program *)made)->size;
    return 0;
}

int nvrtcGetCUBIN(void *made, char *cubin)
{
    const program *p = made;

    memcpy(cubin, &p->size, sizeof p->size);
    memcpy(cubin + sizeof p->size, p->output, p->size);
    return 0;
}
