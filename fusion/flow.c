#include "fusion/flow.h"

static fp_status list_producers(fp_flow *flow)
{
    const fp_graph *graph = flow->graph;
    uint32_t *first = fp_new_ids(flow->arena, (size_t)graph->nodes.count + 1);
    fp_id_vec items = {0};

    FP_TRY_ALLOC(first);
    FP_TRY(FP_RESERVE(flow->arena, &items, (size_t)graph->nodes.count + 1));
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        first[n] = items.count;
        for (uint32_t i = 0; i < fp_predecessor_count(node); i++) {
            uint32_t producer = fp_predecessor(graph, node, i);

            if (producer == FP_NONE)
                continue;
            flow->nodes[producer].always_exits |= i >= node->input_count;
            if (flow->nodes[producer].position != n)
                FP_TRY(FP_PUSH(flow->arena, &items, producer));
            flow->nodes[producer].position = n;
        }
        fp_sort_ids(items.items + first[n], items.count - first[n]);
    }
    first[graph->nodes.count] = items.count;
    flow->dag.producers = (fp_lists){first, items.items};
    return FP_OK;
}

static void count_uses(fp_flow *flow)
{
    const fp_graph *graph = flow->graph;

    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        for (uint32_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] != FP_NONE)
                flow->tensors[node->inputs[i]].uses++;
    }
    for (uint32_t i = 0; i < graph->outputs.count; i++) {
        uint32_t producer = graph->tensors.items[graph->outputs.items[i]].producer;

        flow->tensors[graph->outputs.items[i]].uses++;
        if (producer != FP_NONE)
            flow->nodes[producer].always_exits = true;
    }
}

static fp_status list_products(fp_flow *flow)
{
    const fp_graph *graph = flow->graph;
    uint32_t count = graph->nodes.count;
    uint32_t *left_of = fp_new_ids(flow->arena, count);

    FP_TRY_ALLOC(left_of);
    for (uint32_t n = 0; n < count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        if (node->op == FP_OP_MATMUL || node->op == FP_OP_FUSED_LINEAR)
            left_of[n] = node->inputs[0];
    }
    FP_TRY(fp_lists_by_key(flow->arena, (fp_ids){left_of, count}, graph->tensors.count,
                           &flow->products));
    fp_arena_release(flow->arena, left_of, count * sizeof *left_of);
    return FP_OK;
}

fp_status fp_flow_init(fp_flow *flow, fp_arena *arena, const fp_graph *graph)
{
    uint32_t count = graph->nodes.count;

    *flow = (fp_flow){
        .arena = arena,
        .graph = graph,
        .dag.node_count = count,
        .tensors = FP_NEW(arena, fp_tensor_flow, graph->tensors.count),
        .nodes = FP_NEW(arena, fp_node_flow, count),
    };
    FP_TRY_ALLOC(flow->tensors);
    FP_TRY_ALLOC(flow->nodes);
    count_uses(flow);
    FP_TRY(list_producers(flow));
    FP_TRY(list_products(flow));
    return fp_lists_invert(arena, flow->dag.producers, count, count, &flow->dag.consumers);
}

static void stamp_members(fp_flow *flow, fp_ids members)
{
    flow->stamp++;
    for (uint32_t m = 0; m < members.count; m++) {
        const fp_node *node = &flow->graph->nodes.items[members.items[m]];

        flow->nodes[members.items[m]].member_stamp = flow->stamp;
        flow->nodes[members.items[m]].position = m;
        for (uint32_t i = 0; i < node->output_count; i++) {
            if (node->outputs[i] == FP_NONE)
                continue;
            flow->tensors[node->outputs[i]].stamp = flow->stamp;
            flow->tensors[node->outputs[i]].note = 0;
        }
    }
}

static fp_status note_inputs(fp_flow *flow, const fp_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++) {
        uint32_t id = node->inputs[i];

        if (id == FP_NONE)
            continue;

        fp_tensor_flow *tensor = &flow->tensors[id];

        if (tensor->stamp != flow->stamp) {
            tensor->stamp = flow->stamp;
            tensor->note = flow->boundary.inputs.count;
            FP_TRY(FP_PUSH(flow->arena, &flow->boundary.inputs, id));
        } else if (fp_is_member(flow, flow->graph->tensors.items[id].producer)) {
            tensor->note++;
        }
    }
    return FP_OK;
}

fp_status fp_find_boundary(fp_flow *flow, fp_ids members)
{
    fp_boundary *boundary = &flow->boundary;

    boundary->members = members;
    boundary->inputs.count = boundary->outputs.count = 0;
    boundary->single_exit = true;
    stamp_members(flow, members);
    for (uint32_t m = 0; m < members.count; m++)
        FP_TRY(note_inputs(flow, &flow->graph->nodes.items[members.items[m]]));
    for (uint32_t m = 0; m < members.count; m++) {
        uint32_t id = members.items[m];
        const fp_node *node = &flow->graph->nodes.items[id];
        bool exits = flow->nodes[id].always_exits || fp_list(flow->dag.consumers, id).count == 0;

        for (uint32_t i = 0; i < node->output_count; i++) {
            if (node->outputs[i] == FP_NONE || !fp_leaves(flow, node->outputs[i]))
                continue;
            exits = true;
            FP_TRY(FP_PUSH(flow->arena, &boundary->outputs, node->outputs[i]));
        }
        boundary->single_exit &= m == 0 || !exits;
    }
    return FP_OK;
}

/* Queues the outside producers of `node` that some member could reach. */
static fp_status queue_producers(fp_flow *flow, uint32_t node, uint32_t lowest, uint32_t steps,
                                 uint32_t *member)
{
    fp_ids producers = fp_list(flow->dag.producers, node);

    for (uint32_t i = producers.count; i-- > 0 && producers.items[i] >= lowest;) {
        uint32_t producer = producers.items[i];

        if (flow->stack.count > steps)
            break;
        if (fp_is_member(flow, producer)) {
            *member = producer;
        } else if (flow->nodes[producer].search_stamp != flow->stamp) {
            flow->nodes[producer].search_stamp = flow->stamp;
            FP_TRY(FP_PUSH(flow->arena, &flow->stack, producer));
        }
    }
    return FP_OK;
}

/* Searches backwards, where a value with many consumers costs nothing. */
fp_status fp_check_convex(fp_flow *flow, uint32_t steps, fp_refusal *refusal)
{
    fp_ids members = flow->boundary.members;
    uint32_t lowest = FP_NONE, reached;

    *refusal = FP_ACCEPT;
    if (flow->boundary.single_exit)
        return FP_OK;
    for (uint32_t m = 0; m < members.count; m++)
        lowest = members.items[m] < lowest ? members.items[m] : lowest;
    flow->stack.count = 0;
    for (uint32_t m = 0; m < members.count; m++)
        FP_TRY(queue_producers(flow, members.items[m], lowest, steps, &reached));
    for (uint32_t next = 0; next < flow->stack.count; next++) {
        const fp_node *outsider = &flow->graph->nodes.items[flow->stack.items[next]];

        reached = FP_NONE;
        FP_TRY(queue_producers(flow, flow->stack.items[next], lowest, steps, &reached));
        if (reached != FP_NONE) {
            *refusal = FP_REFUSE(CYCLE, outsider->output_count ? outsider->outputs[0] : FP_NONE,
                                 "is computed outside the group, from one of its members and for "
                                 "another");
            break;
        }
        if (flow->stack.count > steps) {
            *refusal = FP_REFUSE(CYCLE, FP_NONE,
                                 "its members lie too far apart to prove that no path leaves the "
                                 "group and comes back");
            break;
        }
    }
    return FP_OK;
}
