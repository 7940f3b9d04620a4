/* A kernel as a custom operator, which checks on each run all that the kernel was made for. */
#include <inttypes.h>
#include <string.h>

#include "backends/cpu/cpu.h"
#include "backends/onnxruntime/parts.h"

/* An input whose elements a kernel does not read, but has built in. */
typedef struct {
    uint32_t position;
    fp_values values; /* unknown integers are not checked */
} expectation;

typedef struct {
    const fp_kernel *kernel;
    const fp_call_site *site;
    fp_symbol_sources sources;
    fp_id_vec read; /* the operands in the kernel's order, then the tensors that only give sizes */
    FP_VEC(expectation) expectations;
    fp_id_vec reshaped; /* fp_expr: the sizes in its Reshapes, which are expected not to be 0 */
} custom_op;

static fp_dtype input_dtype(const custom_op *op, uint32_t position)
{
    return op->site->body->tensors.items[op->site->body->inputs.items[position]].type->dtype;
}

/* ---- What it expects ------------------------------------------------------------------------- */

static bool is_exponent(const fp_kernel *kernel, uint32_t tensor)
{
    for (uint32_t m = 0; m < kernel->group.members.count; m++) {
        const fp_node *node = &kernel->group.graph->nodes.items[kernel->group.members.items[m]];

        if (node->op == FP_OP_POW && node->inputs[1] == tensor)
            return true;
    }
    return false;
}

static fp_status expect_values(custom_op *op, uint32_t id)
{
    const fp_kernel *kernel = op->kernel;
    const fp_tensor *tensor = &kernel->group.graph->tensors.items[id];
    uint32_t position = fp_find_id(FP_IDS(op->site->body->inputs), op->site->ids[id]);
    fp_values values = tensor->values ? *tensor->values : (fp_values){0};
    bool is_float = fp_dtype_is_float(tensor->type->dtype), knows_any = is_float && values.reals;
    fp_expr *ints = FP_NEW(kernel->arena, fp_expr, values.count);

    FP_TRY_ALLOC(ints);
    if (position == FP_NONE || fp_dtype_bits(tensor->type->dtype) < 8 ||
        (is_float && fp_find_id(FP_IDS(op->read), id) != FP_NONE && !is_exponent(kernel, id)))
        return FP_OK;
    for (uint32_t i = 0; !is_float && values.ints && i < values.count; i++) {
        ints[i] =
            fp_find_symbols_of(kernel, values.ints[i], &op->sources) ? values.ints[i] : FP_UNKNOWN;
        knows_any |= ints[i] != FP_UNKNOWN;
    }
    if (!knows_any || values.count == 0)
        return FP_OK;
    values.ints = ints;
    return FP_PUSH(kernel->arena, &op->expectations, ((expectation){position, values}));
}

/* A kernel takes a Reshape's sizes as they are, where the operator gives a 0 other meanings. */
static fp_status expect_elements(custom_op *op, uint32_t id)
{
    const fp_kernel *kernel = op->kernel;
    const fp_type *type = kernel->group.graph->tensors.items[id].type;
    uint32_t producer = op->site->body->tensors.items[op->site->ids[id]].producer;

    if (producer == FP_NONE || op->site->body->nodes.items[producer].op != FP_OP_RESHAPE)
        return FP_OK;
    for (int axis = 0; axis < type->rank; axis++) {
        fp_expr size = type->dims[axis];

        if (!fp_proves_le(kernel->x, FP_ONE, size) &&
            fp_find_id(FP_IDS(op->reshaped), size) == FP_NONE &&
            fp_find_symbols_of(kernel, size, &op->sources))
            FP_TRY(FP_PUSH(kernel->arena, &op->reshaped, size));
    }
    return FP_OK;
}

static fp_status survey(custom_op *op)
{
    fp_arena *arena = op->kernel->arena;

    fp_find_symbols(op->kernel, &op->sources);
    FP_TRY(fp_list_operands(op->kernel, arena, &op->read));
    for (uint32_t i = 0; i < op->site->tensors.count; i++) {
        FP_TRY(expect_values(op, op->site->tensors.items[i]));
        FP_TRY(expect_elements(op, op->site->tensors.items[i]));
    }
    for (uint32_t i = 0; i < op->sources.count; i++)
        if (fp_find_id(FP_IDS(op->read), op->sources.items[i].tensor) == FP_NONE)
            FP_TRY(FP_PUSH(arena, &op->read, op->sources.items[i].tensor));
    return fp_arena_status(arena);
}

/* ---- Its C ----------------------------------------------------------------------------------- */

static const fp_type *type_of(const fp_emitter *e, uint32_t tensor)
{
    return e->kernel->group.graph->tensors.items[tensor].type;
}

/* The last arguments of a call, and its end. */
static void print_shape(fp_emitter *e, const fp_type *type)
{
    fp_print(e, "%u%s", (unsigned)type->rank, type->rank ? "" : ", 0");
    for (int axis = 0; axis < type->rank; axis++)
        fp_print(e, ", %E", type->dims[axis]);
    fp_print(e, ")");
}

/* A float is given by its bits. */
static void print_expectation(fp_emitter *e, const expectation *expected, fp_dtype dtype)
{
    const fp_values *values = &expected->values;

    fp_print_line(e, "if (!HOLDS(%u, uint%u_t, %u", expected->position, fp_dtype_bits(dtype),
                  values->count);
    for (uint32_t i = 0; i < values->count; i++) {
        if (values->reals)
            fp_text_format(e->out, ", {%" PRIu32 ", 0x%" PRIx64 "}", i,
                           fp_dtype_encode(dtype, values->reals[i]));
        else if (fp_is_known(values->ints[i]))
            fp_print(e, ", {%u, %E}", i, values->ints[i]);
    }
    fp_print(e, "))\n        return BAD_SHAPE;");
}

/* The body of the operator's `measure`. */
static void print_measure(fp_emitter *e, const custom_op *op)
{
    fp_ids read = FP_IDS(op->read);
    const fp_kernel *k = e->kernel;
    uint32_t operands = 0;

    e->indent = 1;
    for (uint32_t i = 0; i < op->sources.count; i++) {
        const fp_symbol_source *source = &op->sources.items[i];
        bool is_plain = source->factor == 1 && source->offset == 0;

        fp_print_line(
            e, is_plain ? "%E = in[%u].dims[%u];" : "%E = most(0, in[%u].dims[%u] - %E) / %E;",
            source->symbol, fp_find_id(read, source->tensor), (unsigned)source->axis,
            fp_int(k->x, source->offset), fp_int(k->x, source->factor));
    }
    for (uint32_t id = 0; id < k->buffers.count; id++) {
        if (k->buffers.items[id].role != FP_BUFFER_OPERAND)
            continue;
        fp_print_line(e, "if (!HAS_SHAPE(in[%u], ", operands++);
        print_shape(e, type_of(e, k->buffers.items[id].tensor));
        fp_print(e, ")\n        return BAD_SHAPE;");
    }
    for (uint32_t i = 0; i < op->expectations.count; i++)
        print_expectation(e, &op->expectations.items[i],
                          input_dtype(op, op->expectations.items[i].position));
    /* The kernel checks these too, but only once the results have been given their shapes. */
    for (uint32_t i = 0; i < k->conditions.count; i++)
        fp_print_line(e, "if (%E != 0)\n        return BAD_SHAPE;", k->conditions.items[i]);
    for (uint32_t i = 0; i < op->reshaped.count; i++)
        fp_print_line(e, "if (IS_IN_DOUBT(%E == 0))\n        return BAD_SHAPE;",
                      op->reshaped.items[i]);
    for (uint32_t i = 0; i < k->group.results.count; i++) {
        fp_print_line(e, "out[%u] = SHAPE(", i);
        print_shape(e, type_of(e, k->group.results.items[i]));
        fp_print(e, ";");
    }
    fp_print_line(e, "return DONE;");
}

/* The runtime works out a product of 4 bits in another way if its weights are not constants. */
static bool is_packed(const fp_graph *body, uint32_t tensor)
{
    for (uint32_t n = 0; n < body->nodes.count; n++) {
        const fp_node *node = &body->nodes.items[n];

        for (uint32_t slot = 1; node->op == FP_OP_QMATMUL && slot < node->operand_count; slot++)
            if (node->inputs[slot] == tensor)
                return true;
    }
    return false;
}

static void print_packed(fp_emitter *e, const fp_graph *body)
{
    bool has_any = false;

    for (uint32_t i = 0; i < body->inputs.count; i++) {
        if (!is_packed(body, body->inputs.items[i]))
            continue;
        fp_print(e, has_any ? "" : ",\n    (const char[%u]){", body->inputs.count);
        fp_print(e, "[%u] = 1, ", i);
        has_any = true;
    }
    fp_print(e, has_any ? "}" : "");
}

/* The fields of the operator from its input_count on. */
static void print_signature(fp_emitter *e, const custom_op *op, const uint32_t *positions)
{
    fp_ids results = e->kernel->group.results;

    fp_print(e, "%u, %u, %u,\n    (const int[]){", op->site->body->inputs.count, results.count,
             op->read.count);
    for (uint32_t i = 0; i < op->site->body->inputs.count; i++)
        fp_print(e, "%u, ", (unsigned)input_dtype(op, i));
    for (uint32_t i = 0; i < results.count; i++)
        fp_print(e, "%u, ", (unsigned)type_of(e, results.items[i])->dtype);
    fp_print(e, "0}, (const int[]){");
    for (uint32_t i = 0; i < op->read.count; i++)
        fp_print(e, "%u, ", positions[i]);
    fp_print(e, "0}");
    print_packed(e, op->site->body);
}

static void put(fp_text *key, uint64_t word)
{
    fp_text_append(key, (const char *)&word, sizeof word);
}

/* Params are interned, so their addresses stand for them. */
static void describe_body(const fp_graph *body, fp_text *key)
{
    for (uint32_t n = 0; n < body->nodes.count; n++) {
        const fp_node *node = &body->nodes.items[n];

        put(key, (uint64_t)node->op << 48 | (uint64_t)node->input_count << 24 | node->output_count);
        put(key, (uintptr_t)node->params);
        fp_text_append(key, (const char *)node->inputs, node->input_count * sizeof(uint32_t));
        fp_text_append(key, (const char *)node->outputs, node->output_count * sizeof(uint32_t));
    }
    for (uint32_t t = 0; t < body->tensors.count; t++) {
        const fp_tensor *tensor = &body->tensors.items[t];
        const fp_values *values = tensor->role == FP_ROLE_LITERAL ? tensor->values : NULL;

        put(key, tensor->role);
        put(key, values ? values->count : tensor->role == FP_ROLE_LITERAL ? (uintptr_t)tensor : 0);
        if (values && values->reals)
            fp_text_append(key, (const char *)values->reals, values->count * sizeof(double));
        else if (values && values->ints)
            fp_text_append(key, (const char *)values->ints, values->count * sizeof(fp_expr));
    }
    fp_text_append(key, (const char *)body->outputs.items, body->outputs.count * sizeof(uint32_t));
}

fp_status fp_emit_operator(fp_library *library, fp_kernel *kernel, fp_call_site *site)
{
    fp_text all = {kernel->arena};
    fp_emitter e = {kernel, &all};
    custom_op op = {kernel, site};

    FP_TRY(survey(&op));

    uint32_t *positions = fp_new_ids(kernel->arena, op.read.count);

    FP_TRY_ALLOC(positions);
    for (uint32_t i = 0; i < op.read.count; i++)
        FP_TRY(site->pass(site->context, op.read.items[i], &positions[i]));
    FP_TRY(fp_cpu_add_kernel(library, &e));

    size_t measure = all.length;

    print_measure(&e, &op);

    size_t signature = all.length;

    print_signature(&e, &op, positions);

    size_t end = all.length;

    fp_text_add(&all, site->kind);
    describe_body(site->body, &all);
    FP_TRY(fp_text_status(&all));

    uint32_t id = fp_pool_intern(library->arena, &library->variants, all.bytes, all.length);

    if (id == library->names.count) {
        const char *made = fp_arena_format(library->arena, "%s_%u", site->kind, id);

        FP_TRY_ALLOC(made);
        FP_TRY(FP_PUSH(library->arena, &library->names, made));
        fp_text_format(
            &library->entries,
            "\nstatic int measure%u(void *context, const shape *in, int64_t *size, shape *out)\n"
            "{%.*s\n}\n\nstatic const kernel_op op%u = {\n"
            "    OPERATOR, \"%s\", kernel%u, measure%u, %.*s};\n",
            id, (int)(signature - measure), all.bytes + measure, id, made, e.number, id,
            (int)(end - signature), all.bytes + signature);
    }
    FP_TRY(fp_arena_status(library->arena));
    site->name = library->names.items[id];
    return FP_OK;
}
