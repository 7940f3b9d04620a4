/* Equal values become one, so that patterns can tell "the same operand" by its id (L10). */
#include "passes/canonical/draft.h"

#include <string.h>

/* The bytes of a tensor's elements; NULL unless all are known. */
static fp_blob element_bytes(const fp_tensor *tensor)
{
    const fp_values *values = tensor->values;

    if (!values || !fp_has_shape(tensor->type))
        return (fp_blob){0};
    if (values->reals)
        return (fp_blob){values->reals, values->count * sizeof *values->reals};
    for (uint32_t i = 0; values->ints && i < values->count; i++)
        if (!fp_is_known(values->ints[i]))
            return (fp_blob){0};
    return (fp_blob){values->ints, values->count * sizeof *values->ints};
}

/* Integers that only describe the work, such as axes, are settled when a runtime loads the model.
 */
static bool may_be_replaced(const fp_draft *draft, uint32_t id)
{
    const fp_tensor *tensor = &draft->graph->tensors.items[id];

    return tensor->is_replaceable ||
           (!draft->model->is_vouched_for && tensor->role == FP_ROLE_WEIGHT && draft->is_data[id]);
}

fp_status fp_merge_value(fp_draft *draft, uint32_t id)
{
    const fp_tensor *tensors = draft->graph->tensors.items, *tensor = fp_proven(&tensors[id]);
    fp_blob bytes = element_bytes(tensor);

    if (!bytes.bytes || may_be_replaced(draft, id))
        return FP_OK;

    fp_probe probe = {.hash = fp_keyed_hash(bytes.bytes, bytes.size) + tensors[id].scope};

    for (uint32_t seen; (seen = fp_index_next(&draft->values_seen, &probe)) != FP_NONE;) {
        fp_blob other = element_bytes(fp_proven(&tensors[seen]));

        /* A literal moves no bytes and a weight does, so one cannot stand for the other. */
        if (fp_draft_proven(draft, seen) == tensor->type && other.bytes &&
            other.size == bytes.size && tensors[seen].scope == tensors[id].scope &&
            (tensors[seen].role == FP_ROLE_LITERAL) == (tensor->role == FP_ROLE_LITERAL) &&
            memcmp(other.bytes, bytes.bytes, bytes.size) == 0) {
            draft->same_as[id] = seen;
            return FP_OK;
        }
    }
    return fp_index_add(draft->scratch, &draft->values_seen, probe.hash, id);
}

static uint32_t hash_node(const fp_node *node)
{
    /* Addresses differ from run to run, but a hash only finds the equal node; it orders nothing. */
    uint64_t words[] = {node->op, (uintptr_t)node->params,
                        fp_hash(node->inputs, node->input_count * sizeof *node->inputs)};

    return fp_hash(words, sizeof words);
}

static bool can_replace(const fp_node *kept, const fp_node *other)
{
    if (kept->op != other->op || kept->params != other->params ||
        kept->input_count != other->input_count || kept->output_count != other->output_count ||
        memcmp(kept->inputs, other->inputs, kept->input_count * sizeof *kept->inputs) != 0)
        return false;
    for (uint32_t i = 0; i < kept->output_count; i++)
        if (kept->outputs[i] == FP_NONE && other->outputs[i] != FP_NONE)
            return false;
    return true;
}

static bool is_in_fusion(const fp_draft *draft, const fp_node *node)
{
    return node->scope > 0 && fp_scope_at(draft->source, node->scope)->is_fusion;
}

/* Kernels are made for their operands' strides, and a fusion computes its copies for itself. */
static bool must_stay_apart(const fp_draft *draft, const fp_node *kept, const fp_node *other)
{
    for (uint32_t i = 0; i < other->output_count; i++) {
        const fp_tensor *own = fp_output(draft->graph, other, i),
                        *its = fp_output(draft->graph, kept, i);

        if (own && (own->hides_strides || its->hides_strides) &&
            fp_stored_type(own) != fp_stored_type(its))
            return true;
        if (own && own->scope != its->scope)
            return true;
        if (own && kept->scope != other->scope && own->stage == FP_STAGE_DATA &&
            (is_in_fusion(draft, kept) || is_in_fusion(draft, other)) &&
            !fp_op_is(other->op, FP_TRAIT_VIEW))
            return true;
    }
    return false;
}

static bool merge_into(fp_draft *draft, uint32_t id, uint32_t seen)
{
    const fp_node *nodes = draft->graph->nodes.items, *node = &nodes[id];

    if (!can_replace(&nodes[seen], node) || must_stay_apart(draft, &nodes[seen], node))
        return false;
    /* A reshape's literal has the sizes that are expected. */
    if (node->op == FP_OP_RESHAPE && fp_input(draft->graph, node, 1)->role == FP_ROLE_LITERAL &&
        fp_draft_proven(draft, node->outputs[0]) != fp_draft_proven(draft, nodes[seen].outputs[0]))
        return false;
    for (uint32_t i = 0; i < node->output_count; i++)
        if (node->outputs[i] != FP_NONE)
            draft->same_as[node->outputs[i]] = fp_draft_resolve(draft, nodes[seen].outputs[i]);
    draft->heir[id] = seen;
    return true;
}

/* The highest of its operands that the source has, or FP_NONE. */
static uint32_t anchor_of(const fp_draft *draft, const fp_node *node)
{
    uint32_t anchor = FP_NONE;

    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] < draft->source->tensors.count &&
            (anchor == FP_NONE || node->inputs[i] > anchor))
            anchor = node->inputs[i];
    return anchor;
}

fp_status fp_merge_node(fp_draft *draft, uint32_t id, bool *merged)
{
    const fp_node *node = &draft->graph->nodes.items[id];
    const fp_tensor *result = fp_output(draft->graph, node, 0);

    /* Giving a merged value its old name takes an Identity, which old opsets have for tensors only.
     */
    if (fp_op_is(node->op, FP_TRAIT_BODY | FP_TRAIT_UNMODELLED) || node->is_placed ||
        (result && (result->type->container != FP_TENSOR || result->type->optional)))
        return FP_OK;

    /* Equal nodes have one anchor, and most anchors have one node, which then needs no hashing. */
    uint32_t anchor = anchor_of(draft, node);

    if (anchor != FP_NONE && draft->anchored[anchor] == FP_NONE) {
        draft->anchored[anchor] = id;
        return FP_OK;
    }
    *merged = anchor != FP_NONE && merge_into(draft, id, draft->anchored[anchor]);

    fp_probe probe = {.hash = hash_node(node)};

    for (uint32_t seen; !*merged && (seen = fp_index_next(&draft->nodes_seen, &probe)) != FP_NONE;)
        *merged = merge_into(draft, id, seen);
    return *merged ? FP_OK : fp_index_add(draft->scratch, &draft->nodes_seen, probe.hash, id);
}
