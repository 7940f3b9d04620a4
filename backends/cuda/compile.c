/* NVRTC, behind the cache. Only its own work is done on other threads: a caller's allocator need
 * not be thread-safe. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "backends/cache.h"
#include "backends/cuda/device.h"

enum { CACHED_CUBINS = 4096, MOST_THREADS = 32, NOT_STARTED = -1 };

typedef struct {
    const char *entry; /* of the cache, or NULL */
    void *program;     /* NULL if the cache had it */
    int result;
} job;

typedef struct {
    const fp_cuda_device *gpu;
    char architecture[32];
    const char *options[3];
    job *jobs;
    uint32_t count;
    atomic_uint next;
} workshop;

static bool do_a_job(workshop *w)
{
    unsigned id = atomic_fetch_add(&w->next, 1);

    if (id < w->count && w->jobs[id].program)
        w->jobs[id].result =
            w->gpu->nvrtcCompileProgram(w->jobs[id].program, FP_COUNT_OF(w->options), w->options);
    return id < w->count;
}

static void *do_jobs(void *shop)
{
    while (do_a_job(shop))
        continue;
    return NULL;
}

static void compile_all(workshop *w, unsigned threads, fp_stop stop)
{
    pthread_t helpers[MOST_THREADS];
    unsigned started = 0, wanted = 0;

    for (uint32_t i = 0; i < w->count; i++)
        wanted += w->jobs[i].program && wanted < threads && wanted < MOST_THREADS;
    while (started + 1 < wanted && pthread_create(&helpers[started], NULL, do_jobs, w) == 0)
        started++;
    while (do_a_job(w))
        if (stop.is_wanted && stop.is_wanted(stop.context))
            atomic_store(&w->next, w->count);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
}

static fp_status start_job(const workshop *w, fp_arena *arena, const char *source, job *own,
                           fp_blob *cubin, fp_error *error)
{
    fp_text recipe = {arena};
    int major = 0, minor = 0;

    w->gpu->nvrtcVersion(&major, &minor);
    fp_text_format(&recipe, "NVRTC %d.%d", major, minor);
    for (size_t i = 0; i < FP_COUNT_OF(w->options); i++)
        fp_text_format(&recipe, " %s", w->options[i]);
    fp_text_add(&recipe, source);
    FP_TRY(fp_text_status(&recipe));
    own->entry = fp_cache_entry(arena, (fp_blob){recipe.bytes, recipe.length}, ".cubin");
    own->result = NOT_STARTED;
    if ((own->entry && fp_cache_load(arena, own->entry, cubin)) ||
        w->gpu->nvrtcCreateProgram(&own->program, source, "kernel.cu", 0, NULL, NULL) == 0)
        return FP_OK;
    return fp_fail(error, FP_ERR_COMPILER, "NVRTC cannot start");
}

static fp_status finish_job(const fp_cuda_device *gpu, fp_arena *arena, const job *own,
                            fp_blob *cubin, fp_error *error)
{
    size_t size = 0;

    if (own->result == NOT_STARTED)
        return fp_fail(error, FP_ERR_COMPILER, "compiling was stopped");
    (own->result == 0 ? gpu->nvrtcGetCUBINSize : gpu->nvrtcGetProgramLogSize)(own->program, &size);

    char *bytes = FP_NEW(arena, char, size + 1);

    FP_TRY_ALLOC(bytes);
    if ((own->result == 0 ? gpu->nvrtcGetCUBIN : gpu->nvrtcGetProgramLog)(own->program, bytes) !=
            0 ||
        own->result != 0)
        return fp_fail(error, FP_ERR_COMPILER, "NVRTC cannot compile a kernel for sm_%d: %s",
                       gpu->architecture, own->result ? bytes : "it gives no cubin");
    *cubin = (fp_blob){bytes, size};
    if (own->entry)
        fp_cache_store(own->entry, *cubin, CACHED_CUBINS);
    return FP_OK;
}

fp_status fp_compile_cubins(const fp_cuda_device *gpu, fp_arena *arena, const char *const *sources,
                            uint32_t count, unsigned threads, fp_stop stop, fp_blob *cubins,
                            fp_error *error)
{
    /* A multiply and an add round apart, as they do in two kernels. */
    workshop w = {gpu, .options = {w.architecture, "--std=c++17", "--fmad=false"},
                  FP_NEW(arena, job, count), count};
    fp_status status = fp_arena_status(arena);

    FP_TRY(status);
    snprintf(w.architecture, sizeof w.architecture, "--gpu-architecture=sm_%d", gpu->architecture);
    for (uint32_t i = 0; i < count && status == FP_OK; i++)
        status = start_job(&w, arena, sources[i], &w.jobs[i], &cubins[i], error);
    if (status == FP_OK)
        compile_all(&w, threads, stop);
    for (uint32_t i = 0; i < count; i++) {
        if (w.jobs[i].program && status == FP_OK)
            status = finish_job(gpu, arena, &w.jobs[i], &cubins[i], error);
        if (w.jobs[i].program)
            gpu->nvrtcDestroyProgram(&w.jobs[i].program);
    }
    return status;
}
