#include "cost/device/device.h"

static bool has_a_feature(const fp_routine *routine, const fp_workload *work)
{
    const bool has[FP_FEATURE_COUNT] = {
        [FP_FEATURE_BROADCAST] = work->broadcast,
        [FP_FEATURE_STRIDED] = work->strided,
        [FP_FEATURE_BIAS] = work->bias,
        [FP_FEATURE_ACTIVATION] = work->activation,
        [FP_FEATURE_BATCH] = work->batch > 1,
        [FP_FEATURE_APPENDS] = work->appends,
        [FP_FEATURE_GENERATED] = work->operations > 0,
    };
    bool asks = false;

    for (int feature = 0; feature < FP_FEATURE_COUNT; feature++) {
        if (routine->features[feature] && has[feature])
            return true;
        asks |= routine->features[feature];
    }
    return !asks;
}

static bool is_within(uint64_t size, uint64_t limit)
{
    return limit == 0 || size <= limit;
}

/* A map has no k, and a row no n. */
static bool is_aligned(const fp_grid *grid, uint64_t alignment)
{
    bool has_k = grid->work_class != FP_WORK_MAP;
    bool has_n = grid->work_class != FP_WORK_REDUCE && grid->work_class != FP_WORK_ROWS;

    return (!has_n || grid->n % alignment == 0) && (!has_k || grid->k % alignment == 0);
}

static bool takes(const fp_routine *routine, const fp_workload *work, const fp_grid *grid)
{
    return routine->classes[work->work_class] && routine->ops[work->op] &&
           routine->dtypes[work->dtype] && has_a_feature(routine, work) &&
           is_within(grid->m, routine->max_m) && is_within(grid->n, routine->max_n) &&
           is_within(grid->k, routine->max_k) && is_within(work->run, routine->max_run) &&
           is_aligned(grid, routine->alignment);
}

bool fp_device_dispatch(const fp_device_model *device, const fp_workload *work,
                        fp_dispatch *dispatch)
{
    if (work->overhead_ns == 0 && work->flops == 0 && work->bytes_moved == 0)
        return false;

    bool is_product = work->work_class >= FP_WORK_MATMUL;

    dispatch->grid =
        fp_grid_of(work, (fp_dtype_bits(work->dtype) + 7) / 8,
                   is_product ? device->matrix_flops_per_ns[work->dtype] : device->flops_per_ns);
    for (uint32_t i = 0; i < device->routine_count; i++) {
        dispatch->routine = &device->routines[i];
        if (takes(dispatch->routine, work, &dispatch->grid)) {
            dispatch->launch =
                fp_model_launch(&device->chip, &dispatch->routine->behaviour, &dispatch->grid);
            dispatch->launch.ns += device->node_miss_ns;
            return true;
        }
    }
    return false;
}
