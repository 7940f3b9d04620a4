#include "building.h"

#include <errno.h>

int collect(void *text, const char *bytes, size_t size)
{
    fp_text_append(text, bytes, size);
    return 0;
}

int discard(void *context, const char *bytes, size_t size)
{
    (void)context;
    (void)bytes;
    return size == 0 ? EINVAL : 0;
}

static fp_status add_layer(fp_builder *b, fp_error *error)
{
    static const float bias[16] = {1, 2, 3};
    const fp_value_spec *values[] = {
        VALUE_SPEC(FP_VALUE_INPUT, "x", "f32[batch, 8]"),
        VALUE_SPEC(FP_VALUE_WEIGHT, "w", "f32[8, 16]", "0.5"),
        VALUE_SPEC(FP_VALUE_WEIGHT, "b", "f32[16]", .bytes = bias, .byte_count = sizeof bias),
    };
    const fp_op_spec *ops[] = {
        OP_SPEC(500, "mul", OPERANDS(LAYER_Y, LAYER_T), RESULT(LAYER_Z), AFTER(100)),
        OP_SPEC(400, "tanh", OPERANDS(LAYER_Y), RESULT(LAYER_T)),
        OP_SPEC(300, "relu", OPERANDS(LAYER_S), RESULT(LAYER_Y)),
        OP_SPEC(200, "add", OPERANDS(LAYER_P, LAYER_B), RESULT(LAYER_S), .name = "bias"),
        OP_SPEC(100, "matmul", "alpha=1", OPERANDS(LAYER_X, LAYER_W), RESULT(LAYER_P),
                .name = "fc"),
    };
    fp_value value;

    for (size_t i = 0; i <= LAYER_Z; i++)
        FP_TRY(fp_builder_add_value(b, i < FP_COUNT_OF(values) ? values[i] : NULL, &value, error));
    for (size_t i = 0; i < FP_COUNT_OF(ops); i++)
        FP_TRY(fp_builder_add_op(b, ops[i], error));
    return fp_builder_add_output(b, LAYER_Z, error);
}

fp_status build_layer(const fp_allocator *allocator, fp_model **model, fp_error *error)
{
    fp_builder *builder;
    fp_status status = fp_builder_create(allocator, &builder, error);

    *model = NULL;
    if (status == FP_OK)
        status = add_layer(builder, error);
    if (status == FP_OK)
        status = fp_builder_finish(builder, model, error);
    fp_builder_free(builder);
    return status;
}

static const char *takes_matrices(void *context, const fp_kernel_info *kernel)
{
    (void)context;
    return kernel->operands[0].rank == 2 ? NULL : "it takes matrices";
}

static const char *launches_in_7_ns(void *context, const fp_kernel_info *kernel,
                                    fp_estimate *estimate)
{
    (void)context;
    (void)kernel;
    estimate->overhead_ns = 7;
    return NULL;
}

fp_status create_layer_registry(const fp_allocator *allocator, fp_registry **registry,
                                fp_error *error)
{
    static const char pattern[] = "fuseplan 1; input x; t = tanh(x); y = mul(t, x); output y";

    FP_TRY(fp_registry_create(allocator, registry, error));
    FP_TRY(fp_registry_add_kind(*registry, "self_gate", pattern, takes_matrices, NULL, error));
    FP_TRY(
        fp_registry_bind_cost(*registry, "self_gate", NULL, NULL, launches_in_7_ns, NULL, error));
    return fp_registry_bind_cost(*registry, "relu", "toy", "f32", launches_in_7_ns, NULL, error);
}
