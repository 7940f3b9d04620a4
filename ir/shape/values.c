/* Loading and storing the elements of small tensors. */
#include "ir/shape/values.h"

#include <math.h>
#include <string.h>

#include "ir/shape/walk.h"

enum { MAX_DENOMINATOR = 1024 };

/* Every whole number below this is a double. */
static const double exact_limit = 0x1p53;

fp_element fp_element_of(const fp_tensor *tensor, int64_t index)
{
    const fp_values *values = fp_values_of(tensor);

    if (!values || index < 0 || index >= values->count)
        return (fp_element){0};
    if (values->reals)
        return fp_real_element(values->reals[index]);
    if (values->ratios)
        return (fp_element){.ratio = values->ratios[index]};
    return fp_whole_element(values->ints ? values->ints[index] : FP_UNKNOWN);
}

fp_ratio fp_exact_ratio(fp_exprs *x, fp_element element)
{
    if (!element.is_real)
        return element.ratio;
    for (int below = 1; below <= MAX_DENOMINATOR; below *= 2) {
        double above = element.real * below;

        if (fabs(above) < exact_limit && above == floor(above))
            return (fp_ratio){fp_int(x, (int64_t)above), FP_SMALL(below)};
    }
    return (fp_ratio){0};
}

fp_ratio fp_scale_ratio(fp_exprs *x, double factor)
{
    for (int below = 1; below <= MAX_DENOMINATOR && factor > 0 && factor < exact_limit; below++) {
        double above = round(factor * below), error = factor * below / above - 1;

        /* An f32 product that should be whole still rounds to it if the factor is a hair too
         * small. A factor that is too large only tells on sizes in the millions. */
        if (above > 0 && above < exact_limit && error > -0x1p-25 && error <= 0x1p-24)
            return (fp_ratio){fp_int(x, (int64_t)above), FP_SMALL(below)};
    }
    return (fp_ratio){0};
}

fp_expr fp_whole_value(fp_exprs *x, fp_element element)
{
    fp_ratio ratio = fp_exact_ratio(x, element);

    return ratio.below == FP_ONE ? ratio.above : FP_UNKNOWN;
}

bool fp_fits_double(const fp_exprs *x, fp_expr whole)
{
    int64_t number;

    return !fp_as_int(x, whole, &number) || fabs((double)number) < exact_limit;
}

bool fp_is_negative_zero(fp_element element)
{
    return element.is_real && element.real == 0 && signbit(element.real);
}

bool fp_small_shape(const fp_type *type, fp_cursor *cursor)
{
    int64_t count = 1;

    if (type->container != FP_TENSOR || type->rank == FP_RANK_UNKNOWN)
        return false;
    for (int i = 0; i < type->rank; i++) {
        if (!(type->dims[i] & FP_SMALL_TAG))
            return false;
        cursor->dims[i] = type->dims[i] & ~FP_SMALL_TAG;
        cursor->at[i] = 0;
        count *= cursor->dims[i];
        if (count > FP_MAX_VALUES || cursor->dims[i] > FP_MAX_VALUES)
            return false;
    }
    cursor->rank = type->rank;
    cursor->count = count;
    cursor->index = 0;
    return true;
}

static void advance(fp_cursor *cursor)
{
    cursor->index++;
    for (int i = cursor->rank - 1; i >= 0 && ++cursor->at[i] == cursor->dims[i]; i--)
        cursor->at[i] = 0;
}

fp_element fp_in_element(const fp_site *s, uint32_t slot, const fp_cursor *position)
{
    const fp_tensor *tensor = fp_input(s->graph, s->node, slot);
    fp_cursor shape;
    int64_t index = 0;

    if (!fp_values_of(tensor) || !fp_small_shape(tensor->type, &shape) ||
        shape.rank > position->rank)
        return (fp_element){0};
    for (int i = 0; i < shape.rank; i++) {
        int64_t at = shape.dims[i] == 1 ? 0 : position->at[position->rank - shape.rank + i];

        if (at < 0 || at >= shape.dims[i])
            return (fp_element){0};
        index = index * shape.dims[i] + at;
    }
    return fp_element_of(tensor, index);
}

/* Interned, so that a second pass takes no more memory and equal values have one address. */
static const void *keep(const fp_site *s, const void *bytes, size_t size)
{
    return fp_intern_string(s->model, bytes, size);
}

static fp_ratio settled_ratio(const fp_site *s, fp_element element)
{
    if (fp_is_negative_zero(element))
        return (fp_ratio){0};

    fp_ratio ratio = fp_exact_ratio(s->x, element);

    ratio.above = fp_substitute(s->x, &s->model->facts, ratio.above);
    ratio.below = fp_substitute(s->x, &s->model->facts, ratio.below);
    return fp_is_known(ratio.above) && fp_is_known(ratio.below) ? ratio : (fp_ratio){0};
}

static const fp_values *store(const fp_site *s, const fp_element *elements, uint32_t count)
{
    fp_expr ints[FP_MAX_VALUES];
    double reals[FP_MAX_VALUES];
    fp_ratio ratios[FP_MAX_VALUES];
    bool all_real = count > 0, any_whole = count == 0, any_fraction = false;
    fp_values values;

    fp_spend(s->x, count);
    for (uint32_t i = 0; i < count; i++) {
        all_real &= elements[i].is_real;
        reals[i] = elements[i].real;
    }
    for (uint32_t i = 0; !all_real && i < count; i++) {
        ratios[i] = settled_ratio(s, elements[i]);
        ints[i] = ratios[i].below == FP_ONE ? ratios[i].above : FP_UNKNOWN;
        any_whole |= ints[i] != FP_UNKNOWN;
        any_fraction |= ints[i] != ratios[i].above;
    }
    if (!all_real && !any_whole && !any_fraction)
        return NULL;
    memset(&values, 0, sizeof values);
    values.count = count;
    values.ints = any_whole ? keep(s, count ? (void *)ints : "", count * sizeof *ints) : NULL;
    values.reals = all_real ? keep(s, reals, count * sizeof *reals) : NULL;
    values.ratios = any_fraction ? keep(s, ratios, count * sizeof *ratios) : NULL;
    return keep(s, &values, sizeof values);
}

const fp_values *fp_settle_values(const fp_site *s, const fp_values *values)
{
    fp_element elements[FP_MAX_VALUES];

    if (!values || values->reals || values->count > FP_MAX_VALUES)
        return values;
    for (uint32_t i = 0; i < values->count; i++)
        elements[i] = fp_element_of(&(fp_tensor){.values = values}, i);
    return store(s, elements, values->count);
}

void fp_yield_elements(fp_site *s, uint32_t slot, fp_element_fn *element, const void *context)
{
    fp_tensor *result = fp_result(s, slot);
    fp_element elements[FP_MAX_VALUES];
    fp_cursor position;

    if (!result || s->misfit || !fp_small_shape(result->type, &position))
        return;
    for (; position.index < position.count; advance(&position))
        elements[position.index] = element(s, &position, context);
    result->values = store(s, elements, (uint32_t)position.index);
}

void fp_follow(fp_site *s, uint32_t slot, fp_element_fn *element, const void *context)
{
    for (uint32_t i = 0; i < s->node->operand_count; i++) {
        if (fp_values_of(fp_input(s->graph, s->node, i))) {
            fp_yield_elements(s, slot, element, context);
            return;
        }
    }
}

void fp_follow_view(fp_site *s)
{
    fp_tensor *result = fp_result(s, 0);

    if (result)
        result->values = fp_values_of(fp_input(s->graph, s->node, 0));
}
