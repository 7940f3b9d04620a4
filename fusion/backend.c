/* What the planner asks of a back end. Equal groups are scheduled once. */
#include <math.h>

#include "fusion/generated.h"
#include "fusion/key.h"

/* Whether it has a size that only data gives, and for which there is a guess. */
static bool is_guessed(const fp_exprs *x, const fp_tensor *tensor)
{
    const fp_type *proven = fp_proven(tensor)->type;

    for (int axis = 0; axis < proven->rank; axis++)
        if (proven->dims[axis] != fp_dim(tensor->type, axis) &&
            fp_depends_on_data(x, proven->dims[axis]))
            return true;
    return false;
}

static bool reads_a_guess(const fp_exprs *x, const fp_group *group)
{
    for (uint32_t m = 0; m < group->members.count; m++) {
        const fp_node *node = &group->graph->nodes.items[group->members.items[m]];

        for (uint32_t slot = 0; slot < node->operand_count; slot++)
            if (node->inputs[slot] != FP_NONE && is_guessed(x, fp_input(group->graph, node, slot)))
                return true;
    }
    return false;
}

static fp_status schedule(const fp_backend *backend, fp_kernel *kernel)
{
    fp_build_kernel(kernel, &backend->numerics);
    if (!kernel->obstacle)
        backend->schedule(kernel);
    FP_TRY(fp_arena_status(fp_exprs_arena(kernel->x)));
    return fp_arena_status(kernel->arena);
}

/* `sizes` are the planner's, in `x`. */
static fp_status make_kernel(const fp_planner *planner, const fp_boundary *boundary, fp_exprs *x,
                             fp_subst *sizes, fp_arena *arena, fp_kernel *kernel)
{
    uint32_t count = boundary->members.count;
    uint32_t *members = fp_arena_copy(arena, boundary->members.items, count, sizeof *members);
    fp_group group = {planner->graph, {members, count}, FP_IDS(boundary->outputs)};

    FP_TRY_ALLOC(members);
    fp_sort_ids(members, count);
    /* A wrong guess would leave every run to the original nodes. */
    if (planner->generator->proven && reads_a_guess(x, &group)) {
        *kernel = (fp_kernel){arena, x, {planner->generator->proven, group.members, group.results}};
        FP_TRY(schedule(planner->backend, kernel));
        if (!kernel->obstacle && !planner->backend->describe(kernel, sizes).drawback)
            return FP_OK;
    }
    *kernel = (fp_kernel){arena, x, group};
    return schedule(planner->backend, kernel);
}

fp_status fp_candidate_kernel(const fp_fusion_plan *plan, const fp_candidate *candidate,
                              fp_exprs *x, fp_arena *arena, fp_kernel *kernel, fp_error *error)
{
    fp_subst sizes = fp_subst_borrow(&plan->planner->sizes);
    fp_boundary boundary = {0};

    FP_TRY(fp_candidate_boundary(plan, candidate, arena, &boundary));
    FP_TRY(make_kernel(plan->planner, &boundary, x, &sizes, arena, kernel));
    if (kernel->obstacle)
        return fp_fail(error, FP_ERR_INTERNAL, "cannot generate the planned %s: %s",
                       candidate->kind, kernel->obstacle);
    return fp_verify_kernel(kernel, error);
}

uint64_t fp_count_operations(const fp_fused_group *group, fp_exprs *x, fp_subst *sizes)
{
    const fp_backend *backend = group->context;
    fp_arena scratch = fp_arena_make(&fp_exprs_arena(x)->allocator);
    fp_kernel kernel = {&scratch, x, {group->graph, group->members, group->results}};
    fp_subst none = {0};
    uint64_t operations = 0;

    if (schedule(backend, &kernel) != FP_OK)
        fp_exprs_arena(x)->failed = true;
    else if (!kernel.obstacle)
        operations = backend->describe(&kernel, sizes ? sizes : &none).operations;
    fp_arena_free(&scratch);
    return operations;
}

static fp_status judge(fp_planner *planner, const fp_boundary *boundary, fp_verdict *verdict)
{
    fp_arena scratch = fp_arena_make(&planner->arena->allocator);
    fp_kernel kernel;
    fp_status status =
        make_kernel(planner, boundary, planner->x, &planner->sizes, &scratch, &kernel);

    if (status == FP_OK) {
        *verdict = (fp_verdict){kernel.obstacle, {0}, kernel.obstacle && kernel.node != FP_NONE};
        if (!kernel.obstacle)
            verdict->work = planner->backend->describe(&kernel, &planner->sizes);
        status = fp_arena_status(fp_exprs_arena(planner->x));
    }
    fp_arena_free(&scratch);
    return status;
}

static fp_status find_verdict(fp_planner *planner, const fp_flow *flow, fp_verdict *verdict)
{
    fp_generator *generator = planner->generator;
    fp_memo_key key;

    FP_TRY(fp_digest_kernel(&planner->pricing, flow, &key));

    uint32_t id = fp_pool_intern(planner->arena, &generator->digests, &key, sizeof key);

    FP_TRY(fp_arena_status(planner->arena));
    if (id == generator->verdicts.count) {
        FP_TRY(judge(planner, &flow->boundary, verdict));
        FP_TRY(FP_PUSH(planner->arena, &generator->verdicts, *verdict));
    }
    *verdict = generator->verdicts.items[id];
    return FP_OK;
}

static fp_refusal check_claim(const fp_planner *planner, uint32_t node, const fp_flow *within)
{
    const fp_claim *claim = planner->generator->claims ? &planner->generator->claims[node] : NULL;

    if (!claim || claim->by == FP_NONE || (within && fp_is_member(within, claim->by)))
        return FP_ACCEPT;
    return FP_REFUSE(RUNTIME, fp_result_of(planner, node), claim->reason);
}

fp_refusal fp_may_generate(const fp_planner *planner, uint32_t node)
{
    if (!planner->generator)
        return FP_ACCEPT;
    FP_REQUIRE(check_claim(planner, node, NULL));

    const char *obstacle = planner->generator->obstacles[node];

    return obstacle ? FP_REFUSE(GENERATOR, FP_NONE, obstacle) : FP_ACCEPT;
}

fp_status fp_ask_backend(fp_planner *planner, const fp_flow *flow, fp_refusal *refusal,
                         fp_kernel_work *work)
{
    fp_verdict verdict;
    bool convolves = false;

    /* Such a kernel has a layout of its own, and its price includes changing to and from that. */
    for (uint32_t m = 0; m < flow->boundary.members.count; m++)
        convolves |= planner->graph->nodes.items[flow->boundary.members.items[m]].op == FP_OP_CONV;
    for (uint32_t m = 0; m < flow->boundary.members.count && !convolves; m++) {
        *refusal = check_claim(planner, flow->boundary.members.items[m], flow);
        if (refusal->reason != FP_ACCEPTED)
            return FP_OK;
    }
    FP_TRY(find_verdict(planner, flow, &verdict));
    *refusal = verdict.obstacle ? FP_REFUSE(GENERATOR, FP_NONE, verdict.obstacle) : FP_ACCEPT;
    *work = verdict.work;
    return FP_OK;
}

void fp_price_schedule(const fp_planner *planner, const fp_kernel_spec *spec, fp_ids members,
                       const fp_kernel_work *work, fp_price *price)
{
    /* Any schedule moves its bytes as an elementwise kernel would. */
    fp_workload as_map = {spec->kind,
                          FP_OP_OPAQUE,
                          FP_WORK_MAP,
                          FP_DTYPE_F32,
                          .bytes_moved = work->bytes,
                          .overhead_ns = price->overhead_ns,
                          .input_elements = work->bytes / 8,
                          .output_elements = work->bytes / 8};
    fp_price parts = fp_parts_price(planner, members), streaming;

    if (work->launches == 0 || price->sources ||
        !fp_target_time(planner->target, spec, &as_map, &streaming))
        return;

    double launch_ns = (double)streaming.overhead_ns;
    double ns = (double)streaming.time_ps / 1e3 - launch_ns;
    double beyond =
        work->bytes > price->bytes_moved ? (double)(work->bytes - price->bytes_moved) : 0;

    /* A target takes a small kernel's bytes to be in the cache. A group may have too many for that,
     * but they lie where they did for its parts. */
    ns = fmin(ns, fmax((double)parts.time_ps / 1e3 - (double)parts.overhead_ns, 0) +
                      beyond / fp_target_bytes_per_ns(planner->target));
    /* The rate of flops counts a multiply-add as two. */
    ns = fmax(ns, 2 * (double)work->operations / fp_target_flops_per_ns(planner->target));
    ns += (double)work->latency_ns + launch_ns * work->launches;
    price->bytes_moved += (uint64_t)beyond;
    price->overhead_ns = streaming.overhead_ns * work->launches;
    price->time_ps = (uint64_t)fmin(round(ns * 1e3), 0x1p62);
}

static fp_status make_proven_graph(fp_planner *planner)
{
    fp_graph graph = *planner->graph;
    uint32_t t = 0;

    while (t < graph.tensors.count && !is_guessed(planner->x, &graph.tensors.items[t]))
        t++;
    if (t == graph.tensors.count)
        return FP_OK;
    FP_TRY(FP_VEC_DETACH(planner->arena, &graph.tensors));
    for (t = 0; t < graph.tensors.count; t++)
        graph.tensors.items[t] = *fp_proven(&graph.tensors.items[t]);
    planner->generator->proven = fp_arena_copy(planner->arena, &graph, 1, sizeof graph);
    return fp_arena_status(planner->arena);
}

fp_status fp_start_generator(fp_planner *planner)
{
    uint32_t count = planner->graph->nodes.count;
    fp_generator *generator = FP_NEW(planner->arena, fp_generator, 1);

    FP_TRY_ALLOC(generator);
    planner->generator = generator;
    generator->obstacles = FP_NEW(planner->arena, const char *, count);
    generator->claims =
        planner->backend->find_claims ? FP_NEW(planner->arena, fp_claim, count) : NULL;
    FP_TRY(make_proven_graph(planner));
    FP_TRY(fp_arena_status(planner->arena));
    if (generator->claims)
        FP_TRY(planner->backend->find_claims(planner->graph, &planner->flow.dag, planner->arena,
                                             generator->claims));
    for (uint32_t node = 0; node < count; node++) {
        fp_verdict alone;

        FP_TRY(fp_find_boundary(&planner->flow, (fp_ids){&node, 1}));
        FP_TRY(find_verdict(planner, &planner->flow, &alone));
        generator->obstacles[node] = alone.is_inherent ? alone.obstacle : NULL;
    }
    return FP_OK;
}
