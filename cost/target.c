#include "cost/target_data.h"

#include <string.h>

#include "base/text.h"
#include "cost/profile/refine.h"

__extension__ typedef unsigned __int128 wide;

enum { PS_PER_NS = 1000 };

const char *fp_target_name(const fp_target *target)
{
    return target->name;
}

const char *fp_target_description(const fp_target *target)
{
    return target->description;
}

const char *fp_target_backend(const fp_target *target)
{
    return target->backend;
}

bool fp_target_is_nominal(const fp_target *target)
{
    return target->is_nominal;
}

bool fp_target_is_refined(const fp_target *target)
{
    return target->refinement != NULL;
}

const char *fp_target_json(const fp_target *target)
{
    return target->json;
}

double fp_target_flops_per_ns(const fp_target *target)
{
    return (double)target->flops_rate / FP_RATE_SCALE;
}

double fp_target_bytes_per_ns(const fp_target *target)
{
    return (double)target->bytes_rate / FP_RATE_SCALE;
}

uint32_t fp_target_spec_count(const fp_target *target)
{
    return target->kernels.count;
}

const fp_kernel_spec *fp_target_spec_at(const fp_target *target, uint32_t index)
{
    return &target->kernels.items[index];
}

const fp_kernel_spec *fp_target_spec(const fp_target *target, const char *kind)
{
    size_t length = strlen(kind);

    for (uint32_t i = 0; i < target->kernels.count; i++)
        if (fp_same_word(kind, length, target->kernels.items[i].kind))
            return &target->kernels.items[i];
    return NULL;
}

const fp_kernel_spec *fp_target_generated(const fp_target *target, const char *kind)
{
    for (uint32_t i = 0; i < target->kernels.count; i++) {
        const fp_kernel_spec *spec = &target->kernels.items[i];

        if (spec->is_generated &&
            (!kind || strcmp(spec->kind + strlen(FP_GENERATED_PREFIX), kind) == 0))
            return spec;
    }
    return NULL;
}

bool fp_target_is_free(const fp_target *target, fp_op op)
{
    return target->is_free[op];
}

fp_generator_kind fp_target_generator(const fp_target *target)
{
    return target->generator;
}

bool fp_target_writes(const fp_target *target, fp_writing way)
{
    return target->writes[way];
}

const uint8_t *fp_target_digest(const fp_target *target)
{
    return target->digest;
}

/* The numerator stays below 2^114. */
static wide picoseconds(uint64_t count, uint64_t rate, uint64_t efficiency)
{
    wide work = (wide)count * PS_PER_NS * FP_RATE_SCALE * FP_RATE_SCALE;
    wide speed = (wide)rate * efficiency;

    return (work + speed - 1) / speed;
}

const fp_device_model *fp_target_device(const fp_target *target)
{
    return target->device;
}

bool fp_target_dispatch(const fp_target *target, const fp_workload *work, fp_dispatch *dispatch)
{
    return target->device && fp_device_dispatch(target->device, work, dispatch);
}

static bool time_on_device(const fp_kernel_spec *spec, const fp_dispatch *dispatch, fp_price *price)
{
    double launch_ns = dispatch->routine->behaviour.launch_ns;
    double work_ns = (dispatch->launch.ns - launch_ns) / (spec ? spec->efficiency : 1);

    if (spec && spec->overhead_ns >= 0)
        launch_ns = (double)spec->overhead_ns;

    double time = ceil((launch_ns + work_ns) * PS_PER_NS);
    bool fits = time < (double)UINT64_MAX;

    price->overhead_ns = (uint64_t)launch_ns;
    price->time_ps = fits ? (uint64_t)time : UINT64_MAX;
    return fits;
}

static bool estimate_time(const fp_target *target, const fp_kernel_spec *spec,
                          const fp_workload *work, fp_price *price)
{
    fp_dispatch dispatch;

    *price = (fp_price){work->flops, work->bytes_moved, work->overhead_ns};
    if (fp_target_dispatch(target, work, &dispatch))
        return time_on_device(spec, &dispatch, price);

    uint64_t efficiency = spec ? fp_scaled_rate(spec->efficiency) : FP_RATE_SCALE;
    wide compute = picoseconds(price->flops, target->flops_rate, efficiency);
    wide memory = picoseconds(price->bytes_moved, target->bytes_rate, efficiency);

    if (spec && spec->overhead_ns >= 0)
        price->overhead_ns = (uint64_t)spec->overhead_ns;
    else if (target->overhead_ns >= 0 && price->overhead_ns > 0)
        price->overhead_ns = (uint64_t)target->overhead_ns;

    wide time = (compute > memory ? compute : memory) + (wide)price->overhead_ns * PS_PER_NS;

    price->time_ps = time > UINT64_MAX ? UINT64_MAX : (uint64_t)time;
    return time <= UINT64_MAX;
}

bool fp_target_time(const fp_target *target, const fp_kernel_spec *spec, const fp_workload *work,
                    fp_price *price)
{
    return estimate_time(target, spec, work, price) &&
           (!target->refinement || fp_refine_price(target->refinement, spec, work, price));
}
