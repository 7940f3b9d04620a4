#include "fusion/generic/grow.h"

/* A node with more edges joins only growths without a limit, which take it a few times at most. */
enum { MAX_EDGES = 128 };

fp_status fp_grower_create(fp_planner *planner)
{
    const fp_kernel_spec *spec = planner->generic;
    uint32_t count = planner->graph->nodes.count;
    fp_grower *grower = FP_NEW(planner->arena, fp_grower, 1);

    FP_TRY_ALLOC(grower);
    grower->planner = planner;
    grower->marks = FP_NEW(planner->arena, uint8_t, count);
    FP_TRY(fp_arena_status(planner->arena));
    for (uint32_t n = 0; n < count; n++) {
        const fp_node *node = &planner->graph->nodes.items[n];
        bool taken = (planner->banned && planner->banned[n]) ||
                     (planner->pin_of && planner->pin_of[n] != FP_NONE);

        if (taken || fp_check_fusable(planner, n).reason != FP_ACCEPTED)
            continue;
        grower->marks[n] = FP_MARK_FUSABLE;
        if (fp_predecessor_count(node) + node->output_count > MAX_EDGES)
            grower->marks[n] |= FP_MARK_WIDE;
        if (spec && (fp_signature_of(&planner->pricing, n)->dtypes & ~spec->dtypes))
            grower->marks[n] |= FP_MARK_BAD_DTYPE;
    }
    planner->grower = grower;
    return FP_OK;
}

void fp_grower_rest(fp_grower *grower)
{
    fp_arena_release(grower->planner->arena, grower->nodes,
                     grower->planner->graph->nodes.count * sizeof *grower->nodes);
    grower->nodes = NULL;
}

static fp_status enqueue(fp_grower *grower, uint32_t node, uint32_t frame)
{
    fp_id_vec *heap = &grower->queue;
    uint32_t at = heap->count;

    grower->nodes[node] = (fp_growing_node){grower->stamp, 0, frame, FP_NONE};
    FP_TRY(FP_PUSH(grower->planner->arena, heap, node));
    for (; at > 0 && heap->items[(at - 1) / 2] < node; at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = node;
    return FP_OK;
}

static uint32_t dequeue(fp_id_vec *heap)
{
    uint32_t highest = heap->items[0], last = heap->items[--heap->count];
    uint32_t at = 0;

    for (uint32_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && heap->items[child + 1] > heap->items[child];
        if (heap->items[child] < last)
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = last;
    return highest;
}

/* Tells the producers of a new member that it reads them, and in which frame. */
static fp_status reach_producers(fp_grower *grower, uint32_t member, bool only_queued)
{
    const fp_planner *planner = grower->planner;
    const fp_node *node = &planner->graph->nodes.items[member];
    fp_ids producers = fp_list(planner->flow.dag.producers, member);

    for (uint32_t slot = 0; slot < node->operand_count; slot++) {
        uint32_t producer = fp_predecessor(planner->graph, node, slot);

        if (producer == FP_NONE)
            continue;

        fp_growing_node *state = &grower->nodes[producer];
        bool queued = state->stamp == grower->stamp;

        if (!queued && (only_queued || !(grower->marks[producer] & FP_MARK_FUSABLE)))
            continue;

        uint32_t frame = fp_operand_frame(planner, member, slot, grower->nodes[member].frame);

        if (!queued)
            FP_TRY(enqueue(grower, producer, frame));
        else if (state->readers == 0 && state->frame == FP_FRAME_OF_OUTPUTS)
            state->frame = frame;
        else if (state->frame != frame)
            state->frame = FP_FRAME_MIXED;
    }
    for (uint32_t i = 0; i < producers.count; i++)
        if (grower->nodes[producers.items[i]].stamp == grower->stamp)
            grower->nodes[producers.items[i]].readers++;
    return FP_OK;
}

static bool may_join(const fp_grower *grower, const fp_growth *growth, uint32_t node)
{
    const fp_flow *flow = &grower->planner->flow;
    fp_ids consumers = fp_list(flow->dag.consumers, node);
    uint32_t readers = grower->nodes[node].readers;

    if (readers == consumers.count)
        return growth->with_escapes || !flow->nodes[node].always_exits;
    /* The list is ascending, and a consumer after the root cannot reach a member. */
    return growth->with_escapes && consumers.items[readers] > growth->required.items[0];
}

static bool suits_dtypes(const fp_grower *grower, uint32_t node, uint32_t root)
{
    return !((grower->marks[node] ^ grower->marks[root]) & FP_MARK_BAD_DTYPE) ||
           fp_signature_of(&grower->planner->pricing, node)->dtypes == 0;
}

fp_status fp_grow(fp_grower *grower, const fp_growth *growth)
{
    fp_planner *planner = grower->planner;
    uint32_t next_required = 0;
    fp_group_rows rows = {0};

    if (!grower->nodes)
        grower->nodes = FP_NEW(planner->arena, fp_growing_node, planner->graph->nodes.count);
    FP_TRY_ALLOC(grower->nodes);
    grower->stamp++;
    grower->queue.count = grower->members.count = grower->border.count = 0;
    grower->capped = false;
    grower->refusal = FP_ACCEPT;
    for (uint32_t i = 0; i < growth->required.count; i++)
        FP_TRY(enqueue(grower, growth->required.items[i], FP_FRAME_OF_OUTPUTS));
    while (grower->queue.count > 0) {
        uint32_t node = dequeue(&grower->queue);
        bool required =
            next_required < growth->required.count && growth->required.items[next_required] == node;

        next_required += required;
        if (!required && (!suits_dtypes(grower, node, growth->required.items[0]) ||
                          (growth->admits && !growth->admits(growth->context, node))))
            continue;
        if (!required && !may_join(grower, growth, node)) {
            FP_TRY(FP_PUSH(planner->arena, &grower->border, node));
            continue;
        }
        if (grower->members.count == growth->limit) {
            grower->capped = true;
            break;
        }
        if ((grower->marks[node] & FP_MARK_WIDE) && growth->limit != FP_NONE) {
            grower->capped = true;
            continue;
        }

        fp_refusal refusal = growth->admits
                                 ? FP_ACCEPT
                                 : fp_join_rows(planner, node, grower->nodes[node].frame, &rows);

        if (refusal.reason != FP_ACCEPTED && required) {
            grower->refusal = refusal;
            break;
        }
        if (refusal.reason != FP_ACCEPTED)
            continue;
        grower->nodes[node].position = grower->members.count;
        FP_TRY(FP_PUSH(planner->arena, &grower->members, node));
        FP_TRY(reach_producers(grower, node, growth->only_these));
    }
    return FP_OK;
}
