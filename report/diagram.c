/* Contracts each fusion to one box, and links the boxes. */
#include "report/diagram.h"

#include <string.h>

typedef struct {
    const fp_fusion_plan *plan;
    const fp_graph *graph;
    fp_arena *arena;
    fp_diagram *out;
    uint32_t *box_of_input; /* by tensor */
    uint32_t *last_reader;  /* by box */
    fp_id_vec producers;
} drafter;

const fp_candidate *fp_box_fusion(const fp_fusion_plan *plan, const fp_box *box)
{
    return box->kind == FP_BOX_FUSION ? &plan->candidates[plan->chosen_of[box->id]] : NULL;
}

fp_ids fp_box_members(const fp_fusion_plan *plan, const fp_box *box)
{
    const fp_candidate *fusion = fp_box_fusion(plan, box);

    return fusion ? (fp_ids){fusion->members, fusion->member_count}
                  : (fp_ids){&box->id, box->kind == FP_BOX_NODE};
}

bool fp_drawn_input(const fp_canonical *canonical, const fp_node *node, uint32_t index,
                    uint32_t *tensor)
{
    uint32_t count = fp_is_open(canonical->source, node) ? node->operand_count : node->input_count;
    fp_ids list = {node->inputs, count};

    for (uint32_t body = 0; index >= list.count; body++) {
        if (body == fp_body_count(node))
            return false;
        index -= list.count;
        list = fp_body_is(canonical->source, node, body, FP_SCOPE_OPEN)
                   ? fp_inner_scope(canonical->source, node, body)->outputs
                   : (fp_ids){0};
    }
    /* Out through each capture, to the graph that defines it. */
    for (uint32_t next = list.items[index]; (*tensor = next) < canonical->source->tensors.count;) {
        next = canonical->same_as[next] != FP_NONE ? canonical->same_as[next]
                                                   : fp_captured(canonical->source, next);
        if (next == FP_NONE)
            break;
    }
    return true;
}

static uint32_t add_box(fp_diagram *diagram, fp_box_kind kind, uint32_t id)
{
    diagram->boxes[diagram->box_count] = (fp_box){kind, id};
    return diagram->box_count++;
}

static fp_status make_boxes(drafter *d)
{
    const fp_graph *graph = d->graph;
    size_t most = (size_t)graph->inputs.count + graph->nodes.count + graph->outputs.count;
    uint32_t *box_of = fp_new_ids(d->arena, graph->nodes.count);

    d->out->box_of = box_of;
    d->out->boxes = FP_NEW(d->arena, fp_box, most);
    d->box_of_input = fp_new_ids(d->arena, graph->tensors.count);
    FP_TRY_ALLOC(box_of && d->out->boxes && d->box_of_input);
    for (uint32_t i = 0; i < graph->inputs.count; i++) {
        uint32_t tensor = graph->inputs.items[i];

        if (graph->tensors.items[tensor].role == FP_ROLE_INPUT)
            d->box_of_input[tensor] = add_box(d->out, FP_BOX_INPUT, tensor);
    }
    for (uint32_t node = 0; node < graph->nodes.count; node++) {
        uint32_t chosen = d->plan->chosen_of[node];

        if (chosen != FP_NONE && d->plan->candidates[chosen].members[0] != node)
            continue;

        uint32_t box = add_box(d->out, chosen == FP_NONE ? FP_BOX_NODE : FP_BOX_FUSION, node);
        fp_ids members = fp_box_members(d->plan, &d->out->boxes[box]);

        for (uint32_t m = 0; m < members.count; m++)
            box_of[members.items[m]] = box;
    }
    for (uint32_t i = 0; i < d->plan->canonical.source->outputs.count; i++)
        add_box(d->out, FP_BOX_OUTPUT, graph->outputs.items[i]);
    return FP_OK;
}

static uint32_t box_of_tensor(const drafter *d, uint32_t tensor)
{
    if (tensor == FP_NONE)
        return FP_NONE;

    uint32_t producer = d->graph->tensors.items[tensor].producer;

    return producer == FP_NONE ? d->box_of_input[tensor] : d->out->box_of[producer];
}

static fp_status add_edge(drafter *d, uint32_t from, uint32_t to)
{
    if (from == FP_NONE || from == to || d->last_reader[from] == to)
        return FP_OK;
    d->last_reader[from] = to;
    return FP_PUSH(d->arena, &d->producers, from);
}

static fp_status add_producers(drafter *d, uint32_t to)
{
    const fp_box *box = &d->out->boxes[to];
    fp_ids members = fp_box_members(d->plan, box);

    if (box->kind == FP_BOX_OUTPUT)
        return add_edge(d, box_of_tensor(d, box->id), to);
    for (uint32_t m = 0; m < members.count; m++) {
        const fp_node *node = &d->graph->nodes.items[members.items[m]];
        fp_ids after = fp_runs_after(node);

        for (uint32_t i = 0, tensor; fp_drawn_input(&d->plan->canonical, node, i, &tensor); i++)
            FP_TRY(add_edge(d, box_of_tensor(d, tensor), to));
        for (uint32_t i = 0; i < after.count; i++)
            FP_TRY(add_edge(d, d->out->box_of[after.items[i]], to));
    }
    return FP_OK;
}

static fp_status link_boxes(drafter *d)
{
    uint32_t count = d->out->box_count;
    uint32_t *first = FP_NEW(d->arena, uint32_t, (size_t)count + 1);

    d->last_reader = fp_new_ids(d->arena, count);
    FP_TRY_ALLOC(first && d->last_reader);
    FP_TRY(FP_RESERVE(d->arena, &d->producers, (size_t)count + 1));
    for (uint32_t box = 0; box < count; box++) {
        FP_TRY(add_producers(d, box));
        first[box + 1] = d->producers.count;
    }
    d->out->producers = (fp_lists){first, d->producers.items};
    return fp_lists_invert(d->arena, d->out->producers, count, count, &d->out->consumers);
}

/* A sum, since equal layers may number their nodes differently. */
static uint32_t likeness_of(const drafter *d, const fp_box *box)
{
    const fp_candidate *fusion = fp_box_fusion(d->plan, box);
    fp_ids members = fp_box_members(d->plan, box);
    uint32_t sum = fusion ? fp_hash(fusion->kind, strlen(fusion->kind)) : box->kind;

    for (uint32_t m = 0; m < members.count; m++) {
        const char *label = d->graph->nodes.items[members.items[m]].label;
        uint64_t work[] = {fp_hash(label, strlen(label)), fp_node_time(d->plan, members.items[m])};

        sum += fp_hash(work, sizeof work);
    }
    return sum;
}

fp_status fp_draw_plan(const fp_fusion_plan *plan, fp_arena *arena, fp_diagram *diagram)
{
    drafter d = {plan, plan->canonical.model->graph, arena, diagram};

    *diagram = (fp_diagram){0};
    FP_TRY(make_boxes(&d));
    FP_TRY(link_boxes(&d));
    FP_TRY(fp_place_boxes(diagram, arena));

    uint32_t *likeness = FP_NEW(arena, uint32_t, diagram->box_count);

    FP_TRY_ALLOC(likeness);
    for (uint32_t box = 0; box < diagram->box_count; box++)
        likeness[box] = likeness_of(&d, &diagram->boxes[box]);
    return fp_find_repeats(diagram, likeness, arena);
}
