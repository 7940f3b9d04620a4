#include "fusion/key.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A failed allocation marks the arena, which `finish` reports. */
static inline void put(fp_pricing *pricing, uint64_t word)
{
    (void)FP_PUSH(pricing->arena, &pricing->words, word);
}

static void put_bytes(fp_pricing *pricing, const void *bytes, size_t size)
{
    size_t count = (size + sizeof(uint64_t) - 1) / sizeof(uint64_t);

    put(pricing, size);
    if (count == 0 ||
        FP_RESERVE(pricing->arena, &pricing->words, pricing->words.count + count) != FP_OK)
        return;

    uint64_t *words = pricing->words.items + pricing->words.count;

    words[count - 1] = 0;
    memcpy(words, bytes, size);
    pricing->words.count += (uint32_t)count;
}

static void put_string(fp_pricing *pricing, const char *string)
{
    put_bytes(pricing, string, strlen(string));
}

static fp_status finish(fp_pricing *pricing, fp_memo_key *digest)
{
    FP_TRY(fp_arena_status(pricing->arena));

    XXH128_hash_t hash =
        XXH3_128bits(pricing->words.items, pricing->words.count * sizeof(uint64_t));

    *digest = (fp_memo_key){hash.low64, hash.high64};
    return FP_OK;
}

static void put_field(fp_pricing *pricing, const fp_field *field, const void *params)
{
    switch (field->type) {
    case FP_FIELD_INT:
    case FP_FIELD_REAL:
        put_bytes(pricing, (const char *)params + field->offset, sizeof(uint64_t));
        break;
    case FP_FIELD_FLAG:
        put(pricing, FP_FIELD_OF(const bool, field, params));
        break;
    case FP_FIELD_INTS:
        put_bytes(pricing, FP_FIELD_OF(const fp_ints, field, params).items,
                  FP_FIELD_OF(const fp_ints, field, params).count * sizeof(int64_t));
        break;
    case FP_FIELD_REALS:
        put_bytes(pricing, FP_FIELD_OF(const fp_reals, field, params).items,
                  FP_FIELD_OF(const fp_reals, field, params).count * sizeof(double));
        break;
    case FP_FIELD_STRING:
        put_string(pricing, FP_FIELD_OF(const char *const, field, params));
        break;
    case FP_FIELD_OP:
        put_string(pricing, fp_ops[FP_FIELD_OF(const fp_op, field, params)].name);
        break;
    case FP_FIELD_DTYPE:
    case FP_FIELD_ENUM:
        put(pricing, FP_FIELD_OF(const unsigned, field, params));
        break;
    }
}

static void put_size(fp_pricing *pricing, fp_expr size)
{
    uint64_t value;

    put(pricing, fp_as_count(pricing->x, size, &value) ? value : UINT64_MAX);
}

static void put_tensor(fp_pricing *pricing, uint32_t id, const fp_type *seen_as)
{
    if (id == FP_NONE) {
        put(pricing, UINT64_MAX);
        return;
    }

    const fp_tensor *tensor = &pricing->graph->tensors.items[id];
    const fp_type *type = seen_as ? seen_as : fp_stored_type(tensor);
    uint64_t nature = (tensor->role == FP_ROLE_INPUT) << 4 | tensor->stage << 2 |
                      (tensor->role == FP_ROLE_OVERRIDABLE) << 1 |
                      (tensor->role == FP_ROLE_LITERAL);

    if (!pricing->keys_must_last) {
        put(pricing, (uintptr_t)type);
        put(pricing, nature);
        return;
    }
    type = fp_pricer_type(pricing->pricer, type);
    put(pricing, (uint64_t)(type->rank + 1) << 24 | type->dtype << 16 | nature << 8 |
                     type->container << 1 | type->has_strides);
    for (int i = 0; i < type->rank; i++) {
        put_size(pricing, type->dims[i]);
        if (type->has_strides)
            put_size(pricing, type->strides[i]);
    }
}

static void put_op(fp_pricing *pricing, const fp_node *node)
{
    const fp_schema *schema = fp_ops[node->op].schema;

    if (!pricing->keys_must_last) {
        put(pricing, node->op);
        put(pricing, (uintptr_t)node->params);
        return;
    }
    put_string(pricing, fp_ops[node->op].name);
    for (size_t i = 0; i < schema->field_count; i++)
        put_field(pricing, &schema->fields[i], node->params);
}

static void put_node(fp_pricing *pricing, const fp_node *node, const fp_type *const *types)
{
    put_op(pricing, node);
    put(pricing, (uint64_t)node->input_count << 32 | node->output_count);
    for (uint32_t i = 0; i < node->input_count; i++)
        put_tensor(pricing, node->inputs[i], types ? types[i] : NULL);
    for (uint32_t i = 0; i < node->output_count; i++)
        put_tensor(pricing, node->outputs[i], types && i == 0 ? types[node->input_count] : NULL);
}

fp_status fp_digest_node(fp_pricing *pricing, const fp_node *node, fp_memo_key *digest)
{
    pricing->words.count = 0;
    put_node(pricing, node, NULL);
    return finish(pricing, digest);
}

/* An outside value by its first use, which tells x*x from x*y; an inner one by member and slot. */
static uint64_t wire(const fp_flow *flow, uint32_t tensor)
{
    if (tensor == FP_NONE)
        return UINT64_MAX;

    uint32_t producer = flow->graph->tensors.items[tensor].producer;

    if (!fp_is_member(flow, producer))
        return flow->tensors[tensor].note;

    const fp_node *node = &flow->graph->nodes.items[producer];
    /* Results nearly always have consecutive ids, which spares a search through a wide Split. */
    uint32_t slot = tensor - node->outputs[0];

    if (slot >= node->output_count || node->outputs[slot] != tensor)
        slot = fp_find_id((fp_ids){node->outputs, node->output_count}, tensor);
    return (uint64_t)(flow->nodes[producer].position + 1) << 32 | slot;
}

static void put_proposal(fp_pricing *pricing, const fp_flow *flow, const fp_proposal *proposal)
{
    put(pricing, (uint64_t)proposal->node_count << 32 | proposal->absorbed.count);
    for (uint32_t i = 0; i < proposal->node_count; i++)
        put_node(pricing, &proposal->nodes[i].node, proposal->nodes[i].types);
    for (uint32_t i = 0; i < proposal->absorbed.count; i++)
        put(pricing, fp_find_id(FP_IDS(flow->boundary.inputs), proposal->absorbed.items[i]));
}

static void put_signature(fp_pricing *pricing, uint32_t signature)
{
    if (!pricing->keys_must_last) {
        put(pricing, signature);
        return;
    }
    put(pricing, pricing->digests.items[signature].low);
    put(pricing, pricing->digests.items[signature].high);
}

fp_status fp_digest_group(fp_pricing *pricing, const fp_flow *flow, fp_priced_as as,
                          fp_memo_key *digest)
{
    const fp_boundary *boundary = &flow->boundary;

    pricing->words.count = 0;
    if (pricing->keys_must_last) {
        put_bytes(pricing, fp_target_digest(pricing->target), sizeof(fp_memo_key));
        put_string(pricing, as.spec->kind);
    } else {
        put(pricing, (uintptr_t)as.spec);
    }
    put(pricing, as.operations);
    put(pricing, (uint64_t)boundary->members.count << 32 | boundary->outputs.count);
    for (uint32_t m = 0; m < boundary->members.count; m++) {
        const fp_node *node = &flow->graph->nodes.items[boundary->members.items[m]];

        put_signature(pricing, pricing->signature_of[boundary->members.items[m]]);
        for (uint32_t i = 0; i < node->input_count; i++)
            put(pricing, wire(flow, node->inputs[i]));
    }
    for (uint32_t i = 0; i < boundary->outputs.count; i++)
        put(pricing, wire(flow, boundary->outputs.items[i]));
    if (as.proposal)
        put_proposal(pricing, flow, as.proposal);
    return finish(pricing, digest);
}

/* A kernel has small constants built in. */
static void put_values(fp_pricing *pricing, const fp_tensor *tensor)
{
    const fp_values *values = tensor->values;

    put(pricing, (uintptr_t)fp_proven(tensor)->type);
    put(pricing, tensor->is_changed << 2 | tensor->is_replaceable << 1 | tensor->is_hinted);
    if (values && values->ints)
        put_bytes(pricing, values->ints, values->count * sizeof *values->ints);
    if (values && values->reals && !tensor->is_replaceable)
        put_bytes(pricing, values->reals, values->count * sizeof *values->reals);
}

fp_status fp_digest_kernel(fp_pricing *pricing, const fp_flow *flow, fp_memo_key *digest)
{
    const fp_boundary *boundary = &flow->boundary;

    pricing->words.count = 0;
    for (uint32_t m = 0; m < boundary->members.count; m++) {
        const fp_node *node = &flow->graph->nodes.items[boundary->members.items[m]];

        put(pricing, pricing->signature_of[boundary->members.items[m]]);
        for (uint32_t i = 0; i < node->input_count + node->output_count; i++) {
            uint32_t tensor =
                i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];

            put(pricing, wire(flow, tensor));
            if (tensor != FP_NONE)
                put_values(pricing, &flow->graph->tensors.items[tensor]);
        }
    }
    for (uint32_t i = 0; i < boundary->outputs.count; i++)
        put(pricing, wire(flow, boundary->outputs.items[i]));
    return finish(pricing, digest);
}
