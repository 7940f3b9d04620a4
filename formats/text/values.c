#include "formats/text/syntax.h"

#include <inttypes.h>

#include "formats/text/text.h"
#include "ir/build.h"
#include "ir/real.h"

/* One element may stand for this many, all of which are then stored. Small tensors aside, a model
 * has a total as well. */
enum { MAX_REPEATS = 1 << 20, MAX_REPEATS_IN_ALL = 1 << 24 };

/* As it is stored; or, of a whole dtype, an expression that is no constant. */
typedef struct {
    uint64_t bits;
    fp_expr size;
    bool is_symbolic;
} element;

typedef FP_VEC(element) element_vec;

static bool has_written_values(fp_dtype dtype)
{
    return fp_dtype_is_integral(dtype) || (fp_dtype_is_float(dtype) && fp_dtype_bits(dtype) >= 16);
}

static bool whole_bits(const fp_exprs *x, fp_dtype dtype, fp_expr number, uint64_t *bits)
{
    unsigned width = dtype == FP_DTYPE_BOOL ? 1 : fp_dtype_bits(dtype);
    bool is_signed = fp_dtype_class_of(dtype) == FP_CLASS_SIGNED;
    uint64_t highest = UINT64_MAX >> (64 - width) >> is_signed;
    int64_t value;

    if (fp_as_count(x, number, bits))
        return *bits <= highest;
    if (!is_signed || !fp_as_int(x, number, &value))
        return false;
    *bits = (uint64_t)value;
    return ~*bits <= highest;
}

static fp_status read_element(fp_scanner *s, fp_dtype dtype, element *read)
{
    fp_exprs *x = s->model->exprs;
    const char *at = fp_scan_position(s);
    uint64_t magnitude;
    double real;

    *read = (element){.size = FP_NOUGHT};
    if (fp_dtype_is_float(dtype)) {
        FP_TRY(fp_scan_real(s, &real));
        read->bits = fp_dtype_encode(dtype, real);
        return FP_OK;
    }
    if (fp_scan_keyword(s, "true"))
        read->size = FP_ONE;
    else if (!fp_scan_keyword(s, "false"))
        FP_TRY(fp_scan_size(s, &read->size));
    if (fp_scan_peek(s) == '.')
        return fp_scan_fail(s, at, FP_ERR_FORMAT, "%s holds whole numbers only",
                            fp_dtype_name(dtype));
    if (whole_bits(x, dtype, read->size, &read->bits))
        return FP_OK;
    read->is_symbolic = !fp_as_count(x, read->size, &magnitude) &&
                        !fp_as_count(x, fp_scale(x, -1, read->size), &magnitude);
    if (!read->is_symbolic)
        return fp_scan_fail(s, at, FP_ERR_FORMAT, "this number does not fit %s",
                            fp_dtype_name(dtype));
    return FP_OK;
}

/* Inner brackets are for the reader's eye: the elements are taken in row-major order. */
static fp_status read_elements(fp_scanner *s, fp_dtype dtype, int depth, element_vec *elements)
{
    element read;

    if (depth == FP_MAX_RANK || !fp_scan_accept(s, '[')) {
        FP_TRY(read_element(s, dtype, &read));
        return FP_PUSH(s->scratch, elements, read);
    }
    for (size_t i = 0; fp_scan_next_item(s, ']', i); i++)
        FP_TRY(read_elements(s, dtype, depth + 1, elements));
    return fp_scan_expect(s, ']');
}

static fp_status keep_symbolic(fp_model *model, fp_tensor *tensor, const element_vec *elements,
                               uint32_t count)
{
    fp_expr *ints = FP_NEW(&model->arena, fp_expr, count);

    FP_TRY_ALLOC(ints);
    for (uint32_t i = 0; i < count; i++)
        ints[i] = elements->items[i % elements->count].size;
    tensor->values =
        fp_arena_copy(&model->arena, &(fp_values){count, ints, NULL}, 1, sizeof(fp_values));
    tensor->stage = FP_STAGE_SIZE;
    tensor->follows_sizes = true;
    return fp_arena_status(&model->arena);
}

static fp_status keep_packed(fp_model *model, fp_tensor *tensor, const element_vec *elements,
                             uint64_t count)
{
    unsigned width = fp_dtype_bits(tensor->type->dtype);
    size_t size = (count * width + 7) / 8;
    uint8_t *bytes = FP_NEW(&model->arena, uint8_t, size);

    FP_TRY_ALLOC(bytes);
    for (uint64_t i = 0; elements->count > 0 && i < count; i++) {
        uint64_t bits = elements->items[i % elements->count].bits & UINT64_MAX >> (64 - width);

        for (unsigned low = 0; low < width; low += 8)
            bytes[(i * width + low) / 8] |= (uint8_t)(bits >> low << (i * width % 8));
    }
    return fp_set_payload(model, tensor, (fp_payload){.bytes = bytes, .size = size});
}

static fp_status count_repeats(fp_scanner *s, const char *at, uint64_t count)
{
    if (count > MAX_REPEATS || s->model->filled_elements + count > MAX_REPEATS_IN_ALL)
        return fp_scan_fail(s, at, FP_ERR_LIMIT,
                            "single values fill at most %d elements each and %d in all; a weight "
                            "needs none to be planned",
                            MAX_REPEATS, MAX_REPEATS_IN_ALL);
    s->model->filled_elements += (uint32_t)count;
    return FP_OK;
}

static fp_status keep(fp_scanner *s, const char *at, fp_tensor *tensor, const element_vec *elements)
{
    fp_exprs *x = s->model->exprs;
    bool is_list = *at == '[';
    uint64_t count;

    if (tensor->type->rank == FP_RANK_UNKNOWN) {
        fp_expr length = fp_count(x, elements->count);
        fp_type type = fp_tensor_type(tensor->type->dtype, is_list, &length);

        tensor->type = tensor->declared = fp_intern_type(s->model, &type);
    }

    bool has_count = fp_as_count(x, fp_elements(x, tensor->type), &count);

    FP_TRY(fp_arena_status(&s->model->arena));
    if (!has_count)
        return fp_scan_fail(s, at, FP_ERR_FORMAT, "a tensor with values needs numbers for sizes");
    if (is_list && count != elements->count)
        return fp_scan_fail(s, at, FP_ERR_FORMAT,
                            "the type has %" PRIu64 " elements, and this list has %" PRIu32, count,
                            elements->count);
    if (!is_list && count > FP_MAX_VALUES)
        FP_TRY(count_repeats(s, at, count));
    for (uint32_t i = 0; i < elements->count; i++)
        if (elements->items[i].is_symbolic)
            return keep_symbolic(s->model, tensor, elements, (uint32_t)count);
    return keep_packed(s->model, tensor, elements, count);
}

fp_status fp_read_values(fp_scanner *s, fp_tensor *tensor)
{
    const char *at = fp_scan_position(s);
    element_vec elements = {0};

    if (fp_scan_accept(s, '?'))
        return FP_OK;
    if (!has_written_values(tensor->type->dtype) || tensor->type->container != FP_TENSOR)
        return fp_scan_fail(s, at, FP_ERR_UNSUPPORTED,
                            "only tensors of integers, bools and floats of 16 bits or more can be "
                            "given values; leave these out");
    FP_TRY(read_elements(s, tensor->type->dtype, 0, &elements));
    return keep(s, at, tensor, &elements);
}

/* How many elements there are to print, or -1. */
static int64_t printable_count(const fp_printer *p, const fp_tensor *tensor)
{
    const fp_type *type = tensor->type;
    uint64_t count = 1, size;

    if (!has_written_values(type->dtype) || !fp_has_shape(type))
        return -1;
    for (int i = 0; i < type->rank; i++)
        if (!fp_as_count(p->exprs, type->dims[i], &size) ||
            __builtin_mul_overflow(count, size, &count))
            return -1;
    if (tensor->values && tensor->values->count == count &&
        (tensor->values->ints || tensor->values->reals))
        return (int64_t)count;

    bool at_hand = count <= FP_MAX_TEXT_VALUES && tensor->payload && tensor->payload->bytes &&
                   tensor->payload->size >= (count * fp_dtype_bits(type->dtype) + 7) / 8;

    return at_hand ? (int64_t)count : -1;
}

bool fp_can_print_values(fp_printer *p, const fp_tensor *tensor)
{
    const fp_values *values = tensor->values;
    bool is_whole_float = fp_dtype_is_float(tensor->type->dtype) && values && !values->reals;

    return !is_whole_float && printable_count(p, tensor) >= 0;
}

static void print_whole(fp_printer *p, const fp_tensor *tensor, uint64_t index)
{
    fp_dtype dtype = tensor->type->dtype;
    int64_t value = 0;

    if (tensor->payload && tensor->payload->bytes && tensor->payload->size > 0) {
        fp_dtype_load_int(dtype, tensor->payload->bytes, index, &value);
    } else if (!fp_as_int(p->exprs, tensor->values->ints[index], &value)) {
        fp_print_size(p, tensor->values->ints[index]);
        return;
    }
    if (dtype == FP_DTYPE_BOOL)
        fp_text_add(p->out, value ? "true" : "false");
    else if (dtype == FP_DTYPE_U64)
        fp_text_format(p->out, "%" PRIu64, (uint64_t)value);
    else
        fp_text_format(p->out, "%" PRId64, value);
}

static void print_element(fp_printer *p, const fp_tensor *tensor, uint64_t index)
{
    double value = 0;

    if (fp_dtype_is_integral(tensor->type->dtype)) {
        print_whole(p, tensor, index);
        return;
    }
    if (tensor->values)
        value = tensor->values->reals[index];
    else
        fp_dtype_load_real(tensor->type->dtype, tensor->payload->bytes, index, &value);
    fp_real_print(value, tensor->type->dtype, p->out);
}

void fp_print_values(fp_printer *p, const fp_tensor *tensor)
{
    int64_t count = printable_count(p, tensor);

    fp_text_add(p->out, tensor->type->rank > 0 ? "[" : "");
    for (int64_t i = 0; i < count; i++) {
        fp_text_add(p->out, i ? ", " : "");
        print_element(p, tensor, (uint64_t)i);
    }
    fp_text_add(p->out, tensor->type->rank > 0 ? "]" : "");
}
