/* The calls of runtime/convolutions.h, and the epilogues that it calls back. */
#include "backends/cpu/convolutions.h"

static const fp_nest *nest_at(const fp_emitter *e, uint32_t nest)
{
    return &fp_schedule_of(e->kernel)->nests.items[nest];
}

static bool is_in_epilogue(const fp_convolution *c, uint32_t buffer)
{
    return fp_touches(c->by_channel, buffer) || fp_touches(c->by_pixel, buffer);
}

void fp_emit_epilogues(fp_emitter *e, const fp_convolution *c)
{
    const fp_expr *strides = e->kernel->buffers.items[c->result].strides;

    if (c->source)
        fp_emit_epilogues(e, c->source);
    if (c->by_pixel.count == 0)
        return;
    fp_print_line(e,
                  "static int %K_%B(const int64_t *restrict size, void *const *buffers, "
                  "const tile *given)\n{",
                  c->result);
    e->indent++;
    for (uint32_t id = 0; id < e->kernel->buffers.count; id++)
        if (is_in_epilogue(c, id))
            fp_emit_buffer(e, id);
    fp_print_line(e, "const tile part = *given;\n    const int64_t i0 = part.image;\n");
    fp_print_line(e, "for (int64_t j0 = part.channel; j0 < part.end_channel; j0 += LANES) {");
    e->indent++;
    fp_print_line(e, "const int n = lanes_from(j0, %E);", c->array->shape.dims[FP_CHANNEL_AXIS]);
    fp_emit_within_loops(e, c->by_channel, c->channel);
    fp_print_line(e, "");
    fp_print_line(e, "for (int64_t i1 = part.pixel; i1 < part.end_pixel; i1++) {");
    e->indent++;
    if (strides[FP_IMAGE_AXIS] != FP_NOUGHT)
        fp_print_line(e, "PREFETCH(%B, i0 * %E + i1 * %E + j0 + part.onward);", c->result,
                      strides[FP_IMAGE_AXIS], strides[FP_COLUMN_AXIS]);
    fp_emit_within_loops(e, c->by_pixel, c->channel);
    for (int loop = 0; loop < 2; loop++) {
        e->indent--;
        fp_print_line(e, "}");
    }
    fp_print_line(e, "return DONE;\n}\n");
    e->indent--;
}

/* The usual depthwise windows have code of their own. */
static void print_slide(fp_emitter *e, const fp_convolution *c)
{
    fp_expr taps = c->array->parts[1]->shape.dims[FP_COLUMN_AXIS];
    fp_sliding across = c->array->windows[1];

    if ((taps == FP_SMALL(3) || taps == FP_SMALL(5) || taps == FP_SMALL(7)) && across.stride <= 2 &&
        across.dilation == 1)
        fp_print(e, ", .slide = slide_%E_%u", taps, (unsigned)across.stride);
    else
        fp_print(e, ", .slide = slide_any");
}

static void print_axis(fp_emitter *e, const fp_convolution *c, int axis)
{
    const fp_array *input = c->array->parts[0];
    bool pools = c->method == FP_POOLED;
    fp_sliding window =
        pools ? (fp_sliding){1, 1, FP_NOUGHT} : c->array->windows[axis - FP_ROW_AXIS];

    fp_print(e, "{%E, %E, %E, %u, %u, %E, %E}, ", input->shape.dims[axis],
             c->array->shape.dims[axis], (pools ? input : c->array->parts[1])->shape.dims[axis],
             (unsigned)window.stride, (unsigned)window.dilation, window.padding,
             c->input_strides[axis]);
}

static void print_convolution(fp_emitter *e, const fp_convolution *c)
{
    const fp_kernel *k = e->kernel;
    const fp_expr *dims = c->array->shape.dims, *strides = k->buffers.items[c->result].strides;

    fp_print(e, "&(convolution){");
    e->indent++;
    if (c->method == FP_ELEMENTWISE) {
        fp_print(e, ".filters = %E,", dims[FP_CHANNEL_AXIS]);
    } else {
        fp_print(e, "%s, %E, %E, %E,", fp_method_names[c->method], dims[FP_IMAGE_AXIS],
                 c->array->parts[0]->shape.dims[FP_CHANNEL_AXIS], dims[FP_CHANNEL_AXIS]);
        fp_print_line(e, "%s", "");
        print_axis(e, c, FP_ROW_AXIS);
        print_axis(e, c, FP_COLUMN_AXIS);
        fp_print(e, "%E, %E, %E,", c->input_strides[FP_IMAGE_AXIS],
                 c->input_strides[FP_CHANNEL_AXIS], strides[FP_IMAGE_AXIS]);
    }
    fp_print_line(e, ".pitch = %E, .input = %u, .result = %u", strides[FP_COLUMN_AXIS],
                  fp_buffer_slot(k, c->input), fp_buffer_slot(k, c->result));
    if (c->weights != FP_NONE)
        fp_print(e, ", .weights = %u", fp_buffer_slot(k, c->weights));
    if (c->biases != FP_NONE)
        fp_print(e, ", .bias = %u", fp_buffer_slot(k, c->biases));
    if (c->method == FP_DEPTHWISE)
        print_slide(e, c);
    if (c->by_pixel.count > 0)
        fp_print(e, ", .epilogue = %K_%B", c->result);
    if (c->source) {
        fp_print(e, ",");
        fp_print_line(e, ".source = ");
        print_convolution(e, c->source);
    }
    fp_print(e, "}");
    e->indent--;
}

/* What passes from a source to its reader needs no place in the workspace. */
static bool needs_place(const fp_convolution *c, uint32_t buffer)
{
    if (c->source && c->input == buffer)
        return false;
    return c->input == buffer || c->result == buffer || is_in_epilogue(c, buffer) ||
           (c->source && needs_place(c->source, buffer));
}

static bool is_used_by_any(const fp_emitter *e, uint32_t buffer, uint32_t first, uint32_t end)
{
    for (uint32_t nest = first; nest < end; nest++) {
        const fp_convolution *c = nest_at(e, nest)->convolution;

        if (c ? needs_place(c, buffer) : fp_touches(nest_at(e, nest)->body, buffer))
            return true;
    }
    return false;
}

/* Whether it is a shared buffer that this nest uses, and none from `first` to `end`. */
static bool is_only_for(const fp_emitter *e, uint32_t buffer, uint32_t nest, uint32_t first,
                        uint32_t end)
{
    return e->kernel->buffers.items[buffer].role == FP_BUFFER_SHARED &&
           is_used_by_any(e, buffer, nest, nest + 1) && !is_used_by_any(e, buffer, first, end);
}

void fp_emit_chain(fp_emitter *e)
{
    const fp_kernel *k = e->kernel;
    uint32_t count = fp_schedule_of(k)->nests.count, given = 0;

    for (uint32_t id = 0; id < k->buffers.count; id++)
        given += k->buffers.items[id].tensor != FP_NONE;
    fp_print_line(e, "WORKSPACE(space, threads, buffers, %u);", given);
    for (uint32_t nest = 0; nest < count; nest++) {
        for (uint32_t id = 0; id < k->buffers.count; id++)
            if (is_only_for(e, id, nest, 0, nest))
                fp_print_line(e, "TRY(take(&space, %u, %E));", fp_buffer_slot(k, id),
                              k->buffers.items[id].elements);
        if (nest_at(e, nest)->convolution) {
            fp_print_line(e, "TRY(convolve(&space, size, ");
            print_convolution(e, nest_at(e, nest)->convolution);
            fp_print(e, "));");
        } else {
            fp_emit_launch(e, nest, "space.buffers");
        }
        for (uint32_t id = 0; id < k->buffers.count; id++)
            if (is_only_for(e, id, nest, nest + 1, count))
                fp_print_line(e, "give_back(&space, %u);", fp_buffer_slot(k, id));
    }
}
