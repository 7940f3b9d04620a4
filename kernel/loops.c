#include "kernel/loops.h"

#include "backends/cpu/schedule/schedule.h"
#include "backends/onnxruntime/symbols.h"
#include "kernel/build.h"
#include "kernel/lower/lower.h"

enum { MAX_MEMBERS = 128, MAX_RESULTS = 32 };
/* These follow runtime/. */
enum { MAX_TENSORS = 128, WIDEST_PANEL = 32, CACHE_LINE = 16 };

bool fp_obstruct(fp_loop_kernel *kernel, const char *obstacle)
{
    if (!kernel->obstacle)
        kernel->obstacle = obstacle;
    return false;
}

bool fp_has_room(fp_loop_kernel *kernel, fp_status status)
{
    return status == FP_OK || fp_obstruct(kernel, "out of memory");
}

bool fp_has_pick(const fp_loop_kernel *kernel, const fp_affine *position)
{
    for (uint32_t i = 0; i < position->count; i++)
        if (kernel->variables.items[position->strides[i].variable].role == FP_VARIABLE_PICKED)
            return true;
    return false;
}

uint32_t fp_add_buffer(fp_loop_kernel *kernel, fp_buffer buffer)
{
    if (!fp_has_room(kernel, FP_PUSH(kernel->arena, &kernel->buffers, buffer)))
        return FP_NONE;
    return kernel->buffers.count - 1;
}

uint32_t fp_add_scratch(fp_loop_kernel *kernel, fp_expr rows, fp_expr pitch, bool has_margin)
{
    fp_expr elements = fp_mul(kernel->group.x, rows, pitch);

    if (!fp_is_known(elements))
        fp_obstruct(kernel, "its sizes are too involved");
    return fp_add_buffer(kernel, (fp_buffer){FP_BUFFER_SCRATCH, FP_DTYPE_F32, FP_NONE, elements,
                                             .has_margin = has_margin});
}

fp_expr fp_pitch_of(fp_exprs *x, fp_expr length)
{
    fp_expr panels = fp_ceildiv(x, length, FP_SMALL(WIDEST_PANEL));

    return fp_add(x, fp_scale(x, WIDEST_PANEL, panels), FP_SMALL(CACHE_LINE));
}

static void make(fp_loop_kernel *kernel)
{
    const fp_group *group = &kernel->group;
    fp_arrays arrays = {kernel->arena, group->x};
    const fp_array *results[MAX_RESULTS];

    if (group->members.count > MAX_MEMBERS || group->results.count > MAX_RESULTS) {
        fp_obstruct(kernel, "it has too many nodes or results for one kernel");
        return;
    }
    fp_spell_group(&arrays, group, results, &kernel->culprit);
    kernel->obstacle = arrays.obstacle;
    if (kernel->obstacle)
        return;
    kernel->culprit = FP_NONE;
    kernel->conditions = FP_IDS(arrays.conditions);
    if (!fp_lower_results(kernel, results) || (group->is_onnx && !fp_find_symbols(kernel)))
        return;
    if (kernel->buffers.count + kernel->sources.count > MAX_TENSORS)
        fp_obstruct(kernel, "it reads too many tensors for one kernel");
    else
        fp_schedule_kernel(kernel);
}

fp_status fp_make_kernel(fp_arena *arena, const fp_group *group, fp_loop_kernel *kernel)
{
    *kernel = (fp_loop_kernel){arena, *group, .culprit = FP_NONE};
    make(kernel);
    FP_TRY(fp_arena_status(fp_exprs_arena(group->x)));
    return fp_arena_status(arena);
}
