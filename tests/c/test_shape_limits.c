/* Inference on malformed nodes, deep nesting and failing memory. */
#include <math.h>

#include "ir/build.h"
#include "shape_support.h"

enum { MAX_OPERANDS = 9, MAX_OUTPUTS = 4, MAX_LIST = 5, NODES_PER_KIND = 300 };

static int64_t random_number(uint64_t *seed)
{
    static const int64_t extremes[] = {INT64_MIN, INT64_MAX, -INT64_MAX, INT32_MAX, 17, -17};

    if (random_below(seed, 8) == 0)
        return extremes[random_below(seed, FP_COUNT_OF(extremes))];
    return (int64_t)random_below(seed, 6) - 2;
}

static fp_ints random_list(uint64_t *seed, int64_t *storage)
{
    fp_ints list = {storage, random_below(seed, MAX_LIST)};

    for (size_t i = 0; i < list.count; i++)
        storage[i] = random_number(seed);
    return list;
}

static fp_type random_type(fp_model *model, uint64_t *seed)
{
    static const int ranks[] = {FP_RANK_UNKNOWN, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, FP_MAX_RANK};
    const fp_expr sizes[] = {
        FP_NOUGHT,
        FP_ONE,
        FP_SMALL(2),
        FP_SMALL(2),
        FP_SMALL(3),
        FP_UNKNOWN,
        fp_int(model->exprs, INT64_MAX),
        fp_symbol(model->exprs, "n", FP_SYMBOL_INPUT),
    };
    fp_type type = {.dtype = random_below(seed, FP_DTYPE_COUNT)};

    type.rank = ranks[random_below(seed, FP_COUNT_OF(ranks))];
    for (int i = 0; i < type.rank; i++)
        type.dims[i] = sizes[random_below(seed, FP_COUNT_OF(sizes))];
    type.container = random_below(seed, 12) == 0 ? FP_SEQUENCE : FP_TENSOR;
    return type;
}

static uint32_t random_operand(fp_model *model, uint64_t *seed)
{
    static const double reals[] = {0, 1.5, -2, 1e300, NAN, INFINITY};
    int64_t storage[MAX_LIST];
    fp_ints list = random_list(seed, storage);
    fp_reals real = {&reals[random_below(seed, FP_COUNT_OF(reals))], 1};
    fp_type type = random_type(model, seed);
    uint32_t id = FP_NONE, kind = random_below(seed, 10);

    if (kind < 4)
        assert_ok(fp_add_tensor(model, model->graph, "x", FP_ROLE_INPUT, &type, &id));
    else if (kind < 8)
        assert_ok(fp_add_int_literal(model, model->graph, list, list.count == 1 && kind % 2, &id));
    else if (kind < 9)
        assert_ok(fp_add_real_literal(model, model->graph, FP_DTYPE_F64, real, true, &id));
    return id;
}

static const void *random_params(fp_model *model, fp_op op, uint64_t *seed)
{
    static const char *const strings[] = {"ij,jk", "...i,i...->...", "a->", "not_larger", "a,-"};
    const fp_schema *schema = fp_ops[op].schema;
    fp_any_params params = fp_default_params(op);
    int64_t storage[MAX_LIST];

    for (size_t i = 0; i < schema->field_count; i++) {
        const fp_field *field = &schema->fields[i];

        if (random_below(seed, 3) != 0)
            continue;
        if (field->type == FP_FIELD_INT)
            FP_FIELD_OF(int64_t, field, &params) = random_number(seed);
        if (field->type == FP_FIELD_INTS)
            FP_FIELD_OF(fp_ints, field, &params) = random_list(seed, storage);
        if (field->type == FP_FIELD_FLAG)
            FP_FIELD_OF(bool, field, &params) = !field->default_int;
        if (field->type == FP_FIELD_ENUM)
            FP_FIELD_OF(int, field, &params) = 1;
        if (field->type == FP_FIELD_DTYPE)
            FP_FIELD_OF(fp_dtype, field, &params) = random_below(seed, FP_DTYPE_COUNT);
        if (field->type == FP_FIELD_STRING)
            FP_FIELD_OF(const char *, field, &params) =
                strings[random_below(seed, FP_COUNT_OF(strings))];
    }
    return fp_intern_params(model, op, &params);
}

/* It returns some of its inputs. */
static fp_graph *random_body(fp_model *model, uint64_t *seed)
{
    fp_graph *body = FP_NEW(&model->arena, fp_graph, 1);

    assert_non_null(body);
    for (uint32_t count = random_below(seed, MAX_LIST), id; count > 0; count--) {
        assert_ok(fp_add_tensor(model, body, "v", FP_ROLE_INPUT, NULL, &id));
        if (random_below(seed, 4) != 0)
            assert_ok(FP_PUSH(&model->arena, &body->outputs, random_below(seed, id + 1)));
    }
    return body;
}

static void add_random_node(fp_model *model, fp_op op, uint64_t *seed)
{
    const fp_op_info *info = &fp_ops[op];
    uint32_t most = info->max_operands < MAX_OPERANDS ? info->max_operands : MAX_OPERANDS;
    uint32_t operands[MAX_OPERANDS], outputs[MAX_OUTPUTS];
    fp_node_spec spec = {.op = op, .operands = {operands, 0}, .outputs = {outputs, 0}};

    spec.params = random_params(model, op, seed);
    spec.operands.count = info->min_operands + random_below(seed, most - info->min_operands + 1);
    spec.outputs.count = random_below(seed, MAX_OUTPUTS + 1);
    for (uint32_t i = 0; i < spec.operands.count; i++)
        operands[i] = random_operand(model, seed);
    for (uint32_t i = 0; i < spec.outputs.count; i++) {
        fp_type hint = random_type(model, seed);
        uint32_t kind = random_below(seed, 8);

        outputs[i] = FP_NONE;
        if (kind > 0)
            assert_ok(fp_add_tensor(model, model->graph, "y", FP_ROLE_RESULT,
                                    kind == 1 ? &hint : NULL, &outputs[i]));
    }
    for (uint32_t i = 0; fp_op_is(op, FP_TRAIT_BODY) && i < 2; i++)
        spec.bodies[i] = random_below(seed, 8) ? random_body(model, seed) : NULL;
    assert_ok(fp_add_node(model, model->graph, &spec, NULL));
}

static void assert_sound(const fp_model *model, const fp_type *type)
{
    assert_true(type->rank >= FP_RANK_UNKNOWN && type->rank <= FP_MAX_RANK);
    for (int i = 0; type->container == FP_TENSOR && i < type->rank; i++) {
        int64_t size;

        assert_true(type->dims[i] != FP_UNKNOWN);
        assert_true(!fp_as_int(model->exprs, type->dims[i], &size) || size >= 0);
    }
}

static void every_rule_survives_malformed_nodes(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (fp_op op = 0; op < FP_OP_COUNT; op++) {
        fp_model *model = fp_model_create(NULL);

        assert_non_null(model);
        for (int i = 0; i < NODES_PER_KIND; i++)
            add_random_node(model, op, &seed);
        assert_ok(fp_graph_sort(&model->arena, model->graph, NULL));
        assert_ok(fp_infer(model, NULL));
        for (uint32_t i = 0; i < model->graph->tensors.count; i++)
            assert_sound(model, model->graph->tensors.items[i].type);
        fp_model_release(model);
    }
}

/* Every loop starts from a fixed size and grows it, so each needs a second look at its body. */
static void nested_loops_do_not_take_exponential_time(void **state)
{
    enum { DEPTH = 60 };
    fp_arena arena = fp_arena_make(NULL);
    fp_text text = {.arena = &arena};

    (void)state;
    fp_text_add(&text, "fuseplan 1\ninput x: f32[3]\n");
    for (int i = 0; i < DEPTH; i++)
        fp_text_format(&text, "y%d = loop(2, _, x) {\ninput i\ninput go\ninput v\n", i);
    for (int i = 0; i < DEPTH; i++)
        fp_text_add(&text, "w = concat(v, x)\noutput go, w\n}\n");

    fp_model *model = inferred_model(fp_text_string(&text));

    assert_string_equal(describe(model, "y0", false), "f32[9]");
    fp_model_release(model);
    fp_arena_free(&arena);
}

static fp_status infer_a_bit_of_everything(const fp_allocator *allocator, void *context)
{
    static const char text[] = "fuseplan 1\n"
                               "input x: f32[a, h - 2]\n"
                               "input z: f32[b, 4]\n"
                               "d = shape(x)\n"
                               "f = cast(d, to=f32)\n"
                               "n = non_zero(x)\n"
                               "stale: f32[1] = relu(x)\n"
                               "misfit = matmul(z, f32[1]([1.0]))\n"
                               "j = concat(x, z, axis=1)\n"
                               "l = sequence_construct(x, z)\n"
                               "y = loop(2, _, x) {\n input i\n input go\n input v\n"
                               " w = concat(v, x)\n output go, w\n}\n";
    fp_model *model = fp_model_create(allocator);

    (void)context;
    FP_TRY_ALLOC(model);

    fp_status status = load_text(model, text, NULL);

    if (status == FP_OK)
        status = fp_infer(model, NULL);
    fp_model_release(model);
    return status;
}

static void a_failed_allocation_is_an_error(void **state)
{
    (void)state;
    fail_each_allocation(infer_a_bit_of_everything, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rule_survives_malformed_nodes),
        cmocka_unit_test(nested_loops_do_not_take_exponential_time),
        cmocka_unit_test(a_failed_allocation_is_an_error),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
