#include "formats/text/literal.h"

#include <string.h>

#include "base/quote.h"
#include "ir/build.h"
#include "ir/shape/infer.h"
#include "ir/verify.h"

/* Whether an integer operand of this op is data like the others, and not an axis or a size. */
static bool mixes_integers(fp_op op)
{
    return fp_op_is(op, FP_TRAIT_MAP) && op != FP_OP_QUANTIZE && op != FP_OP_DEQUANTIZE;
}

static bool at_bool(const fp_scanner *s)
{
    fp_scanner ahead = *s;

    return fp_scan_keyword(&ahead, "true") || fp_scan_keyword(&ahead, "false");
}

static bool at_typed_literal(const fp_scanner *s)
{
    fp_scanner ahead = *s;
    fp_blob word = fp_scan_word(&ahead);
    bool has_word = word.size > 0 || fp_scan_accept(&ahead, '?');
    fp_dtype dtype;

    return has_word && (fp_scan_peek(&ahead) == '[' || fp_scan_peek(&ahead) == '(') &&
           (word.size == 0 || fp_dtype_parse(word.bytes, word.size, &dtype));
}

bool fp_at_literal(fp_scanner *s)
{
    return fp_scan_peek(s) == '[' || at_typed_literal(s) || at_bool(s) || fp_scan_at_number(s);
}

/* Reads past one element, and widens `dtype` to what its spelling needs. */
static fp_status skip_element(fp_scanner *s, fp_dtype *dtype)
{
    const char *at = fp_scan_position(s);
    double value;

    if (at_bool(s)) {
        fp_scan_word(s);
        *dtype = FP_DTYPE_BOOL;
        return FP_OK;
    }
    FP_TRY(fp_scan_real(s, &value));
    for (at += *at == '-'; at < s->at; at++)
        if (!fp_is_digit(*at))
            *dtype = FP_DTYPE_F32;
    return FP_OK;
}

static fp_status skip_elements(fp_scanner *s, fp_type *type)
{
    uint32_t count = 0;

    *type = fp_tensor_type(FP_DTYPE_I64, fp_scan_accept(s, '['), NULL);
    if (type->rank == 0)
        return skip_element(s, &type->dtype);
    for (; fp_scan_next_item(s, ']', count); count++)
        FP_TRY(skip_element(s, &type->dtype));
    type->dims[0] = fp_count(s->model->exprs, count);
    return fp_scan_expect(s, ']');
}

static fp_status read_again(const fp_scanner *s, const char *at, fp_tensor *tensor)
{
    fp_scanner again = *s;

    again.at = at;
    again.open_brackets = 1;
    return fp_read_values(&again, tensor);
}

fp_status fp_read_literal(fp_scanner *s, fp_graph *graph, fp_op op, fp_untyped_literals *untyped,
                          uint32_t *tensor)
{
    const char *at = fp_scan_position(s);
    fp_type type;

    if (at_typed_literal(s)) {
        FP_TRY(fp_read_type(s, &type));
        FP_TRY(fp_add_tensor(s->model, graph, "", FP_ROLE_LITERAL, &type, tensor));
        FP_TRY(fp_scan_expect(s, '('));
        FP_TRY(fp_read_values(s, &graph->tensors.items[*tensor]));
        return fp_scan_expect(s, ')');
    }
    FP_TRY(skip_elements(s, &type));

    bool is_real = type.dtype == FP_DTYPE_F32;
    bool waits = is_real || (type.dtype == FP_DTYPE_I64 && mixes_integers(op));

    type.dtype = waits ? FP_DTYPE_UNKNOWN : type.dtype;
    FP_TRY(fp_add_tensor(s->model, graph, "", FP_ROLE_LITERAL, &type, tensor));
    if (!waits)
        return read_again(s, at, &graph->tensors.items[*tensor]);
    return FP_PUSH(s->scratch, untyped,
                   ((fp_untyped_literal){at, graph, graph->nodes.count, *tensor, is_real}));
}

/* That of the first operand that can hold it. `typed` is the literal's graph, or a copy of it. */
static fp_dtype borrowed_dtype(const fp_graph *typed, const fp_untyped_literal *literal)
{
    const fp_node *node = &typed->nodes.items[literal->node];

    for (uint32_t i = 0; i < node->operand_count; i++) {
        const fp_tensor *operand = fp_input(typed, node, i);
        fp_dtype dtype = operand ? operand->type->dtype : FP_DTYPE_UNKNOWN;

        if (fp_dtype_is_float(dtype)
                ? fp_dtype_bits(dtype) >= 16
                : fp_dtype_is_integral(dtype) && dtype != FP_DTYPE_BOOL && !literal->is_real)
            return dtype;
    }
    return literal->is_real ? FP_DTYPE_F32 : FP_DTYPE_I64;
}

static fp_status settle(const fp_scanner *s, const fp_untyped_literal *literal, fp_dtype dtype)
{
    fp_tensor *tensor = &literal->graph->tensors.items[literal->tensor];
    fp_type type = *tensor->type;

    type.dtype = dtype;
    tensor->type = tensor->declared = fp_intern_type(s->model, &type);
    FP_TRY(fp_arena_status(&s->model->arena));
    return read_again(s, literal->at, tensor);
}

/* Walks a graph and its inferred copy in the order in which the literals were read. */
static fp_status settle_graph(const fp_scanner *s, const fp_graph *graph, const fp_graph *typed,
                              const fp_untyped_literals *untyped, uint32_t *next)
{
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        for (; *next < untyped->count; ++*next) {
            const fp_untyped_literal *literal = &untyped->items[*next];

            if (literal->graph != graph || literal->node != n)
                break;
            FP_TRY(settle(s, literal, borrowed_dtype(typed, literal)));
        }
        for (uint32_t i = 0; i < fp_body_count(node); i++)
            FP_TRY(settle_graph(s, node->extra->bodies[i], typed->nodes.items[n].extra->bodies[i],
                                untyped, next));
    }
    return FP_OK;
}

static fp_status infer_dtypes(fp_model *copy)
{
    FP_TRY(fp_graph_sort(&copy->arena, copy->graph, NULL));
    FP_TRY(fp_verify(copy, NULL));
    return fp_infer_expected(copy, NULL);
}

fp_status fp_settle_literals(fp_scanner *s, const fp_untyped_literals *untyped)
{
    bool all_f32 = !s->saw_other_float;
    uint32_t next = 0;

    for (uint32_t i = 0; i < untyped->count; i++)
        all_f32 &= untyped->items[i].is_real;
    if (all_f32 || untyped->count == 0) {
        for (uint32_t i = 0; i < untyped->count; i++)
            FP_TRY(settle(s, &untyped->items[i], FP_DTYPE_F32));
        return FP_OK;
    }

    fp_model *copy = fp_model_clone(s->model);

    FP_TRY_ALLOC(copy);

    /* Any other fault is the loader's to find and report. */
    fp_status status = infer_dtypes(copy) == FP_ERR_NOMEM
                           ? FP_ERR_NOMEM
                           : settle_graph(s, s->model->graph, copy->graph, untyped, &next);

    fp_model_release(copy);
    return status;
}

static bool is_all_numbers(const fp_printer *p, const fp_values *values)
{
    int64_t number;

    for (uint32_t i = 0; values && i < values->count; i++)
        if (!fp_as_int(p->exprs, values->ints[i], &number))
            return false;
    return true;
}

void fp_print_literal(fp_printer *p, fp_op op, const fp_tensor *tensor)
{
    const fp_type *type = tensor->type;
    bool has_values = fp_can_print_values(p, tensor);
    bool shows_shape = has_values && type->rank <= 1;

    if (shows_shape && type->dtype == FP_DTYPE_I64 && !mixes_integers(op) &&
        is_all_numbers(p, tensor->values)) {
        fp_print_values(p, tensor);
        return;
    }
    if (shows_shape)
        fp_text_add(p->out, fp_dtype_name(type->dtype));
    else
        fp_print_type(p, type);
    fp_text_add(p->out, has_values ? "(" : "(?");
    if (has_values)
        fp_print_values(p, tensor);
    fp_text_add(p->out, ")");
}
