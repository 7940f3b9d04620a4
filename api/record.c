/* Telemetry, written as a framework runs. */
#include <inttypes.h>

#include "api/call.h"
#include "cost/profile/fields.h"
#include "cost/profile/hardware.h"
#include "report/plan.h"
#include "report/profile.h"

/* What the first call works out, so that recording does not slow a run or grow the plan. */
struct fp_recorder {
    fp_hardware host;
    fp_pool ids;                  /* of a built model's nodes, by position */
    const fp_workload **launches; /* by canonical node; NULL until it is asked for */
};

struct fp_recorder *fp_recorder_create(fp_arena *arena)
{
    return FP_NEW(arena, struct fp_recorder, 1);
}

static fp_status prepare(const fp_plan *plan)
{
    struct fp_recorder *recorder = plan->recorder;
    fp_arena *arena = &plan->model->arena;

    if (recorder->launches)
        return FP_OK;
    for (uint32_t n = 0; plan->source->is_built && n < plan->source->graph->nodes.count; n++)
        fp_pool_intern(arena, &recorder->ids, &plan->source->node_ids[n], sizeof(uint64_t));
    FP_TRY(fp_complete_hardware(arena, &recorder->host));
    recorder->launches =
        FP_NEW(arena, const fp_workload *, plan->fusion.canonical.model->graph->nodes.count);
    return fp_arena_status(arena);
}

static fp_status find_launch(const fp_plan *plan, uint64_t id, const fp_workload **launch,
                             fp_error *error)
{
    const fp_canonical *canonical = &plan->fusion.canonical;
    uint64_t position =
        plan->source->is_built ? fp_pool_find(&plan->recorder->ids, &id, sizeof id) : id;
    uint32_t count = 0;
    fp_workload work;

    if (position >= canonical->source->nodes.count)
        return fp_fail(error, FP_ERR_ARGUMENT, "the model has no node %" PRIu64, id);

    uint32_t node = canonical->node_of[position];

    *launch = node == FP_NONE ? NULL : plan->recorder->launches[node];
    if (*launch)
        return FP_OK;
    if (node != FP_NONE)
        FP_TRY(fp_launches_of(&plan->fusion, node, &count, &work));
    if (count != 1)
        return fp_fail(error, FP_ERR_UNSUPPORTED, "node '%s' %s",
                       fp_node_title(canonical->source, (uint32_t)position),
                       count
                           ? "runs as several kernels; record each, in a plan that has it as a node"
                           : "is free or uncounted, so no time of it can be recorded");
    *launch = plan->recorder->launches[node] =
        fp_arena_copy(&plan->model->arena, &work, 1, sizeof work);
    return fp_arena_status(&plan->model->arena);
}

static fp_status record(fp_stream *stream, const fp_plan *plan, uint64_t node, double nanoseconds,
                        fp_hardware hardware, fp_error *error)
{
    const fp_workload *launch;

    FP_TRY(prepare(plan));
    FP_TRY(find_launch(plan, node, &launch, error));
    if (!hardware.device && !hardware.architecture)
        hardware.architecture = plan->recorder->host.architecture;
    if (!hardware.device)
        hardware.device = plan->recorder->host.device;
    FP_TRY(fp_complete_hardware(&stream->scratch, &hardware));
    fp_report_telemetry(stream, &(fp_device){hardware, fp_target_backend(plan->fusion.target)},
                        launch, nanoseconds);
    return FP_OK;
}

fp_status fp_plan_record(const fp_plan *plan, uint64_t node, double nanoseconds,
                         const fp_hardware *hardware, const fp_sink *sink, fp_error *error)
{
    fp_stream stream;

    FP_NEED(plan, error);
    if (!fp_is_time(nanoseconds))
        return fp_fail(error, FP_ERR_ARGUMENT, "a time is from 0.001 to 1e15 nanoseconds");
    FP_TRY(fp_start_report(&stream, FP_FORMAT_JSON, FP_FORMAT_JSON, &plan->model->arena.allocator,
                           sink, error));

    fp_status status =
        record(&stream, plan, node, nanoseconds, hardware ? *hardware : (fp_hardware){0}, error);

    return fp_finish_report(&stream, status, error);
}
