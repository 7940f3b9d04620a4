/* Gives each convolution's input and result a home with the channels last, and finds its epilogue:
 * the elementwise work that follows it. Whatever else the kernel does goes into ordinary nests. */
#include "backends/cpu/convolutions.h"

enum {
    CACHE_LINE = 16, /* in floats */
    STRIP = 48,      /* of channels, in a depthwise convolution */
    PIXEL_AXES = 1 << FP_ROW_AXIS | 1 << FP_COLUMN_AXIS,
};

const char *const fp_method_names[] = {"dense", "depthwise", "pooled", "elementwise"};

/* What an array is to the convolution whose epilogue is sought. */
typedef enum {
    PENDING,   /* it waits for other convolutions */
    ELSEWHERE, /* it does not, but its pixels lie in another order */
    AT_HAND,
    OWN, /* elementwise work on the result */
} standing;

typedef struct {
    fp_lowering *l;
    fp_kernel *k;
    uint32_t *uses;                 /* by array: as a result, or by the arrays that those need */
    const fp_array **readers;       /* one of those arrays, or NULL */
    const fp_convolution **sources; /* that which makes it for its reader, or NULL */
    standing *standings;
} chain;

static bool is_pooling(const fp_array *array)
{
    return array->kind == FP_ARRAY_REDUCE && array->reduction == FP_REDUCE_SUM &&
           array->dtype == FP_DTYPE_F32 && array->shape.rank == FP_IMAGE_RANK &&
           array->axes == PIXEL_AXES;
}

/* Or else in groups of some other size, which place_weights refuses. */
static bool is_depthwise(const fp_array *convolution)
{
    return convolution->parts[1]->shape.dims[1] !=
           convolution->parts[0]->shape.dims[FP_CHANNEL_AXIS];
}

static fp_expr pixels_of(fp_exprs *x, const fp_array *array)
{
    return fp_extents_product(x, &array->shape, PIXEL_AXES);
}

bool fp_convolves(const fp_kernel *kernel)
{
    for (uint32_t id = 0; id < kernel->arrays.count; id++)
        if (kernel->arrays.items[id]->kind == FP_ARRAY_CONVOLUTION)
            return true;
    return false;
}

/* ---- Images in memory ------------------------------------------------------------------------ */

static const fp_expr *keep_strides(fp_kernel *k, const fp_expr strides[FP_IMAGE_RANK])
{
    const fp_expr *kept = fp_arena_copy(k->arena, strides, FP_IMAGE_RANK, sizeof *strides);

    fp_has_room(k, fp_arena_status(k->arena));
    return kept;
}

/* Each pixel starts on a cache line. */
static fp_expr pitch_of(fp_exprs *x, const fp_array *image)
{
    return fp_scale(x, CACHE_LINE,
                    fp_ceildiv(x, image->shape.dims[FP_CHANNEL_AXIS], FP_SMALL(CACHE_LINE)));
}

/* That of a source only ever holds part of one image. */
static uint32_t new_home(fp_kernel *k, const fp_array *image, fp_expr pitch, bool is_of_source)
{
    const fp_expr *dims = image->shape.dims;
    fp_exprs *x = k->x;
    fp_expr strides[] = {is_of_source ? FP_NOUGHT : fp_mul(x, pitch, pixels_of(x, image)), FP_ONE,
                         fp_mul(x, pitch, dims[FP_COLUMN_AXIS]), pitch};
    fp_buffer home = {FP_BUFFER_SHARED, FP_DTYPE_F32, FP_NONE,
                      fp_mul(x, dims[FP_IMAGE_AXIS], strides[FP_IMAGE_AXIS]),
                      .strides = keep_strides(k, strides)};

    if (!fp_is_known(home.elements) || !fp_is_known(pixels_of(x, image)))
        fp_obstruct(k, "its sizes are too involved");
    return fp_add_buffer(k, home);
}

static void place_weights(const chain *s, fp_convolution *c)
{
    const fp_array *input = c->array->parts[0], *weights = c->array->parts[1];
    fp_expr channels = input->shape.dims[FP_CHANNEL_AXIS], in_group = weights->shape.dims[1];
    fp_kernel *k = s->k;

    c->method = is_depthwise(c->array) ? FP_DEPTHWISE : FP_DENSE;
    if (c->method == FP_DEPTHWISE && (in_group != FP_ONE || weights->shape.dims[0] != channels))
        fp_obstruct(k, "kernels convolve all channels together, or each into one of its own");
    if (weights->kind != FP_ARRAY_OPERAND || weights->sources ||
        k->group.graph->tensors.items[weights->tensor].stage != FP_STAGE_CONSTANT)
        fp_obstruct(k, "kernels pack a convolution's weights once, and these may change");
    if (k->obstacle) {
        k->node = c->array->node;
        return;
    }
    c->weights = fp_operand_buffer(s->l, weights->tensor);
    if (c->array->parts[2])
        c->biases = fp_operand_buffer(s->l, c->array->parts[2]->tensor);
}

/* ---- The epilogue ---------------------------------------------------------------------------- */

static bool is_same_at_each_pixel(fp_exprs *x, const fp_array *array)
{
    const fp_array *part = array->parts[0];
    bool repeats = part && (array->kind == FP_ARRAY_BROADCAST || array->kind == FP_ARRAY_VIEW);

    for (int axis = 0; repeats && axis < part->shape.rank; axis++)
        repeats = array->sources[axis].axis < FP_ROW_AXIS;
    return repeats || pixels_of(x, array) == FP_ONE;
}

static standing standing_of(const chain *s, const fp_array *array)
{
    bool has[OWN + 1] = {false};

    if (s->l->homes[array->id] != FP_NONE && array->kind != FP_ARRAY_OPERAND)
        return AT_HAND;
    for (int i = 0; i < 3 && array->parts[i]; i++)
        has[s->standings[array->parts[i]->id]] = true;
    if (array->kind == FP_ARRAY_MAP && !has[PENDING] && !has[ELSEWHERE])
        return has[OWN] ? OWN : AT_HAND;
    if (has[PENDING] || has[OWN] ||
        (array->kind > FP_ARRAY_BROADCAST && array->kind != FP_ARRAY_STORED))
        return PENDING;
    return is_same_at_each_pixel(s->k->x, array) ? AT_HAND : ELSEWHERE;
}

/* The last array of the elementwise work on `start` that all of that work goes into. */
static const fp_array *find_end(const chain *s, const fp_array *start)
{
    const fp_array *end = start;
    uint32_t open = s->uses[start->id];

    for (uint32_t id = 0; id < s->k->arrays.count; id++) {
        const fp_array *array = s->k->arrays.items[id];

        s->standings[id] = array == start ? OWN : s->uses[id] ? standing_of(s, array) : PENDING;
        if (array == start || s->standings[id] != OWN)
            continue;
        for (int i = 0; i < 3 && array->parts[i]; i++)
            open -= s->standings[array->parts[i]->id] == OWN;
        if (open == 0 && array->dtype == FP_DTYPE_F32)
            end = array;
        open += s->uses[id];
    }
    return end;
}

static const fp_affine *along(fp_lowering *l, fp_variable variable)
{
    fp_affine position = {FP_NOUGHT};
    uint32_t id = fp_variable_id(l, variable);

    if (id != FP_NONE && variable.extent != FP_ONE)
        fp_affine_step(l->x, &position, id, FP_ONE);
    return fp_intern_position(l, &position);
}

static void add_statement(fp_kernel *k, fp_statements *to, fp_statement statement)
{
    fp_has_room(k, FP_PUSH(k->arena, to, statement));
}

/* Defines the values that lead to `last`. Those that pixels share come before the loop over them.
 */
static void list_values(fp_kernel *k, fp_convolution *c, uint32_t last, fp_variables pixel)
{
    bool *is_needed = FP_NEW(k->arena, bool, last + 1);

    if (!fp_has_room(k, fp_arena_status(k->arena)))
        return;
    is_needed[last] = true;
    for (uint32_t id = last + 1; id-- > 0;)
        for (int i = 0; i < 3 && k->values.items[id].operands[i] != FP_NONE; i++)
            is_needed[k->values.items[id].operands[i]] |= is_needed[id];
    for (uint32_t id = 0; id <= last; id++) {
        const fp_loop_value *value = &k->values.items[id];
        fp_statement load = {FP_LOAD, id, .access = value->access};

        if (is_needed[id])
            add_statement(k, value->uses & pixel ? &c->by_pixel : &c->by_channel,
                          value->form == FP_VALUE_LOAD ? load : (fp_statement){FP_DEFINE, id});
    }
}

/* All that it reads lies pixel after pixel, so it takes an image as one long row. */
static void lower_epilogue(const chain *s, fp_convolution *c, const fp_array *end)
{
    fp_lowering *l = s->l;
    fp_kernel *k = s->k;
    fp_variable image = {FP_VARIABLE_OUTER, 0, end->shape.dims[FP_IMAGE_AXIS]};
    fp_variable pixel = {FP_VARIABLE_OUTER, 1, pixels_of(k->x, end)};
    fp_variable channel = {FP_VARIABLE_INNER, 0, end->shape.dims[FP_CHANNEL_AXIS]};
    fp_index_tuple index = {{along(l, image), along(l, channel), fp_origin(l), along(l, pixel)}};
    uint32_t value = fp_lower_element(l, end, &index);
    uint32_t along_pixels = fp_variable_id(l, pixel);

    if (value == FP_NONE || along_pixels == FP_NONE || k->obstacle) {
        fp_obstruct(k, "no loops fit all of it");
        return;
    }

    fp_access place = {fp_address(l, &end->shape, k->buffers.items[c->result].strides, &index),
                       c->result};

    c->channel = fp_variable_id(l, channel);
    c->wave = k->values.items[value].wave;
    list_values(k, c, value, fp_only_variable(along_pixels));
    add_statement(k, &c->by_pixel, (fp_statement){FP_STORE, value, .access = place});
}

/* ---- Convolutions ---------------------------------------------------------------------------- */

/* A few channels, such as a picture's colours, would leave most of each line unused. */
static bool is_read_in_place(fp_exprs *x, const fp_convolution *c, const fp_array *input)
{
    return c->method == FP_DENSE && input->kind == FP_ARRAY_OPERAND && !input->sources &&
           fp_proves_lt(x, input->shape.dims[FP_CHANNEL_AXIS], FP_SMALL(CACHE_LINE));
}

static bool is_pointwise(const fp_convolution *c)
{
    const fp_array *array = c->array;
    bool fits = c->method == FP_DENSE;

    for (int axis = FP_ROW_AXIS; fits && axis < FP_IMAGE_RANK; axis++)
        fits = array->parts[1]->shape.dims[axis] == FP_ONE &&
               array->windows[axis - FP_ROW_AXIS].stride == 1 &&
               array->shape.dims[axis] == array->parts[0]->shape.dims[axis];
    return fits;
}

static const fp_convolution *keep_source(fp_kernel *k, const fp_convolution *source)
{
    const fp_convolution *kept = fp_arena_copy(k->arena, source, 1, sizeof *source);

    fp_has_room(k, fp_arena_status(k->arena));
    return kept;
}

/* Elementwise work that only this convolution reads, such as the scaling in squeeze-excite. */
static void find_elementwise_source(const chain *s, fp_convolution *c)
{
    const fp_array *input = c->array->parts[0];
    fp_convolution source = {FP_ELEMENTWISE, input, .weights = FP_NONE, .biases = FP_NONE};

    if (!is_pointwise(c) || input->kind != FP_ARRAY_MAP || s->uses[input->id] > 1)
        return;
    find_end(s, c->array);
    if (s->standings[input->id] != AT_HAND)
        return;
    source.input = source.result = new_home(s->k, input, pitch_of(s->k->x, input), true);
    if (s->k->obstacle)
        return;
    lower_epilogue(s, &source, input);
    s->k->buffers.items[source.result].wave = source.wave;
    s->l->homes[input->id] = source.result;
    c->source = keep_source(s->k, &source);
}

static void place_input(const chain *s, fp_convolution *c, bool is_source)
{
    const fp_array *input = c->array->parts[0];
    uint32_t *home = &s->l->homes[input->id];
    fp_kernel *k = s->k;

    if (is_read_in_place(k->x, c, input)) {
        fp_expr strides[FP_IMAGE_RANK];

        for (int axis = 0; axis < FP_IMAGE_RANK; axis++)
            strides[axis] = fp_extents_product(k->x, &input->shape, ~0U << (axis + 1));
        c->input = fp_operand_buffer(s->l, input->tensor);
        c->input_strides = keep_strides(k, strides);
        return;
    }
    c->source = s->sources[input->id];
    if (*home == FP_NONE && !is_source)
        find_elementwise_source(s, c);
    c->input = *home != FP_NONE ? *home : new_home(k, input, pitch_of(k->x, input), false);
    if (*home == FP_NONE && !fp_fill_buffer(s->l, input, c->input))
        fp_obstruct(k, "no loops fit all of it");
    *home = c->input;
    c->input_strides = k->obstacle ? NULL : k->buffers.items[c->input].strides;
}

static bool feeds_only_depthwise(const chain *s, const fp_array *image)
{
    const fp_array *reader = s->readers[image->id];

    return s->uses[image->id] == 1 && reader && reader->kind == FP_ARRAY_CONVOLUTION &&
           reader->parts[0] == image && is_depthwise(reader);
}

static void add_convolution(const chain *s, const fp_array *array)
{
    fp_convolution c = {FP_POOLED, array, .weights = FP_NONE, .biases = FP_NONE};
    const fp_array *end = find_end(s, array);
    fp_kernel *k = s->k;

    if (array->kind == FP_ARRAY_CONVOLUTION)
        place_weights(s, &c);

    bool is_source = c.method == FP_DENSE && feeds_only_depthwise(s, end);

    if (!k->obstacle)
        place_input(s, &c, is_source);
    c.result = new_home(k, array, is_source ? FP_SMALL(STRIP) : pitch_of(k->x, array), is_source);
    if (k->obstacle)
        return;
    /* Until the epilogue has run. No other array reads it. */
    s->l->homes[array->id] = c.result;
    c.wave = k->buffers.items[c.result].wave = k->buffers.items[c.input].wave;
    if (end != array)
        lower_epilogue(s, &c, end);
    s->l->homes[end->id] = c.result;
    fp_delay_buffer(k, c.result, c.wave + 1);
    if (is_source)
        s->sources[end->id] = keep_source(k, &c);
    else
        fp_has_room(k, FP_PUSH(k->arena, &fp_schedule_of(k)->convolutions, c));
}

void fp_place_convolutions(fp_lowering *l)
{
    fp_kernel *k = l->kernel;
    uint32_t count = k->arrays.count;
    chain s = {l,
               k,
               FP_NEW(k->arena, uint32_t, count),
               FP_NEW(k->arena, const fp_array *, count),
               FP_NEW(k->arena, const fp_convolution *, count),
               FP_NEW(k->arena, standing, count)};

    l->homes = fp_new_ids(k->arena, count);
    if (!fp_has_room(k, fp_arena_status(k->arena)))
        return;
    for (uint32_t i = 0; i < k->group.results.count; i++)
        s.uses[k->results[i]->id]++;
    for (uint32_t id = count; id-- > 0;) {
        const fp_array *array = k->arrays.items[id];

        if (array->kind == FP_ARRAY_MATMUL)
            fp_obstruct(k, "a kernel holds convolutions or matmuls, not both");
        for (int i = 0; i < 3 && array->parts[i] && s.uses[id]; i++) {
            s.uses[array->parts[i]->id]++;
            s.readers[array->parts[i]->id] = array;
        }
    }
    for (uint32_t id = 0; id < count && !k->obstacle; id++) {
        const fp_array *array = k->arrays.items[id];

        if (s.uses[id] && (array->kind == FP_ARRAY_CONVOLUTION || is_pooling(array)))
            add_convolution(&s, array);
    }
}
