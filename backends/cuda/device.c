#include "backends/cuda/device.h"

#include <dlfcn.h>
#include <string.h>

enum {
    OLDEST_ARCHITECTURE = 80, /* the first that rounds to bf16 */
    /* The first with programmatic dependent launch, as in runtime/schedules.cuh, and the first
     * driver whose graphs can hold one. */
    OVERLAPPING_ARCHITECTURE = 90,
    OVERLAPPING_DRIVER = 12030,
};

/* Neither library may be unloaded once it has run. */
static void *open_library(const char *path)
{
    return dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
}

static fp_status find_function(void *library, const char *name, void *function, fp_error *error)
{
    void *address = dlsym(library, name);

    memcpy(function, (const void *)&address, sizeof address);
    return address ? FP_OK
                   : fp_fail(error, FP_ERR_COMPILER, "this CUDA is too old: it lacks %s", name);
}

static fp_status open_libraries(fp_cuda_device *gpu, const fp_cuda_options *options,
                                fp_error *error)
{
    static const char *const compilers[] = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"};

    gpu->driver = open_library(options->driver ? options->driver : "libcuda.so.1");
    if (!gpu->driver)
        return fp_fail(error, FP_ERR_DEVICE, "cannot load NVIDIA's driver: %s", dlerror());
    for (size_t i = 0; i < FP_COUNT_OF(compilers) && !gpu->nvrtc; i++)
        gpu->nvrtc = open_library(options->nvrtc ? options->nvrtc : compilers[i]);
    if (!gpu->nvrtc)
        return fp_fail(error, FP_ERR_COMPILER,
                       "cannot load NVRTC (%s); install it, as from the wheel nvidia-cuda-nvrtc",
                       dlerror());
#define FP_VENDOR(library, name, parameters)                                                       \
    FP_TRY(find_function(gpu->library, #name, (void *)&gpu->name, error));
#include "backends/cuda/vendor.def"
#undef FP_VENDOR
    return FP_OK;
}

fp_status fp_cuda_check(const fp_cuda_device *gpu, int result, const char *action, fp_error *error)
{
    const char *name = NULL;

    if (result == 0)
        return FP_OK;
    if (result == FP_CUDA_ASSERTION)
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "a device-side assertion failed, as it does for an index out of range");
    gpu->cuGetErrorName(result, &name);
    return fp_fail(error, FP_ERR_DEVICE, "cannot %s: %s", action, name ? name : "an unknown error");
}

fp_status fp_open_cuda_device(fp_cuda_device *gpu, const fp_cuda_options *options, fp_error *error)
{
    int major = 0, minor = 0, driver = 0;

    FP_TRY(open_libraries(gpu, options, error));
    FP_TRY(fp_cuda_check(gpu, gpu->cuInit(0), "start CUDA", error));
    if (gpu->cuDeviceGet(&gpu->device, options->device) != 0)
        return fp_fail(error, FP_ERR_ARGUMENT, "there is no CUDA device %d", options->device);
    gpu->cuDeviceGetAttribute(&major, FP_CUDA_CAPABILITY_MAJOR, gpu->device);
    gpu->cuDeviceGetAttribute(&minor, FP_CUDA_CAPABILITY_MINOR, gpu->device);
    gpu->architecture = 10 * major + minor;
    gpu->cuDriverGetVersion(&driver);
    gpu->overlaps_kernels =
        gpu->architecture >= OVERLAPPING_ARCHITECTURE && driver >= OVERLAPPING_DRIVER;
    if (gpu->architecture < OLDEST_ARCHITECTURE)
        return fp_fail(error, FP_ERR_DEVICE, "kernels need sm_%d or newer, and this GPU is sm_%d",
                       OLDEST_ARCHITECTURE, gpu->architecture);
    return fp_cuda_check(gpu, gpu->cuDevicePrimaryCtxRetain(&gpu->context, gpu->device),
                         "open the GPU", error);
}

void fp_close_cuda_device(fp_cuda_device *gpu)
{
    if (gpu->context)
        gpu->cuDevicePrimaryCtxRelease_v2(gpu->device);
    if (gpu->nvrtc)
        dlclose(gpu->nvrtc);
    if (gpu->driver)
        dlclose(gpu->driver);
}

fp_status fp_enter_cuda_device(const fp_cuda_device *gpu, bool *was_pushed, fp_error *error)
{
    void *current = NULL;

    *was_pushed = false;
    if (gpu->cuCtxGetCurrent(&current) == 0 && current == gpu->context)
        return FP_OK;
    FP_TRY(fp_cuda_check(gpu, gpu->cuCtxPushCurrent_v2(gpu->context), "use the GPU", error));
    *was_pushed = true;
    return FP_OK;
}

void fp_leave_cuda_device(const fp_cuda_device *gpu, bool was_pushed)
{
    void *popped;

    if (was_pushed)
        gpu->cuCtxPopCurrent_v2(&popped);
}
