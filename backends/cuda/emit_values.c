/* Prints one value, or one store, as CUDA C++ over runtime/elements.cuh. */
#include <inttypes.h>
#include <string.h>

#include "backends/cuda/emitter.h"

void fp_cuda_line(fp_cuda_emitter *e, const char *text)
{
    fp_text_format(e->out, "\n%*s%s", 4 * e->indent, "", text);
}

const char *fp_cuda_type(fp_dtype dtype)
{
    return dtype == FP_DTYPE_BOOL ? "flag" : fp_dtype_name(dtype);
}

void fp_cuda_size(fp_cuda_emitter *e, fp_expr size, const char *type)
{
    int64_t number;

    if (!fp_as_int(e->k->x, size, &number))
        fp_text_format(e->out, "%s(size%u)", type, fp_find_id(FP_IDS(e->schedule->sizes), size));
    else if (number > INT32_MAX || number < -INT32_MAX)
        fp_text_format(e->out, "%s(%" PRIu64 "ull)", type, (uint64_t)number);
    else
        fp_text_format(e->out, "%" PRId64, number);
}

void fp_cuda_number(fp_cuda_emitter *e, double number)
{
    float narrow = (float)number;
    uint32_t bits;

    memcpy(&bits, &narrow, sizeof bits);
    fp_text_format(e->out, "same_bits<f32>(0x%08" PRIx32 "u)", bits);
}

void fp_cuda_buffer(fp_cuda_emitter *e, uint32_t buffer)
{
    static const char *const prefixes[] = {
        [FP_BUFFER_OPERAND] = "in", [FP_BUFFER_RESULT] = "out", [FP_BUFFER_SHARED] = "between"};

    fp_text_format(e->out, "%s%u", prefixes[e->k->buffers.items[buffer].role],
                   e->schedule->slots.items[buffer]);
}

bool fp_cuda_has_lanes(const fp_cuda_emitter *e, uint32_t value)
{
    return e->lane != FP_NONE && (e->k->values.items[value].uses & fp_only_variable(e->lane));
}

/* Each value is an array of its lanes. One that varies along the row has that for each step. */
static void print_lanes(fp_cuda_emitter *e, uint32_t value)
{
    if (fp_varies_along_row(e->nest, &e->k->values.items[value]))
        fp_text_format(e->out, "v%u_%d[step]", value, (int)(e->space - e->nest->spaces.items));
    else
        fp_text_format(e->out, "v%u", value);
}

void fp_cuda_element(fp_cuda_emitter *e, uint32_t value)
{
    print_lanes(e, value);
    fp_text_add(e->out, fp_cuda_has_lanes(e, value) ? "[lane]" : "[0]");
}

static bool has_loop(const fp_space *space, uint32_t variable)
{
    for (uint32_t i = 0; space && i < space->merged.count; i++)
        if (space->merged.items[i].variable == variable)
            return true;
    return false;
}

static void print_position(fp_cuda_emitter *e, const fp_affine *at, bool of_each_lane,
                           const char *type)
{
    const char *before = "";

    for (uint32_t i = 0; i < at->count; i++) {
        uint32_t id = at->strides[i].variable;
        const fp_variable *variable = &e->k->variables.items[id];
        bool is_gathered = variable->role == FP_VARIABLE_GATHERED;

        if (!is_gathered && !has_loop(&e->nest->rows, id) && !has_loop(e->space, id))
            continue;
        fp_text_format(e->out, "%s%s(", before,
                       is_gathered || strcmp(type, "Index") != 0 ? type : "");
        if (is_gathered)
            fp_cuda_element(e, variable->place);
        else
            fp_text_format(e->out, of_each_lane && id == e->lane ? "i%u + lane" : "i%u", id);
        fp_text_add(e->out, at->strides[i].step == FP_ONE ? ")" : ") * ");
        if (at->strides[i].step != FP_ONE)
            fp_cuda_size(e, at->strides[i].step, type);
        before = " + ";
    }
    if (at->first != FP_NOUGHT || !*before) {
        fp_text_add(e->out, before);
        fp_cuda_size(e, at->first, type);
    }
}

void fp_cuda_access(fp_cuda_emitter *e, const fp_access *access, bool of_each_lane)
{
    fp_text_add(e->out, of_each_lane ? "" : "&");
    fp_cuda_buffer(e, access->buffer);
    fp_text_add(e->out, "[");
    print_position(e, access->at, of_each_lane, "Index");
    fp_text_add(e->out, "]");
}

void fp_cuda_cell(fp_cuda_emitter *e, uint32_t value, const char *x, const char *y)
{
    const fp_loops *loops = &e->space->merged;
    uint32_t before = 0;

    for (const uint32_t *other = e->nest->turned.items; *other != value; other++)
        before += fp_dtype_bits(e->k->values.items[*other].dtype) / 8;
    fp_text_format(e->out, "t.cell<%s>(%u, i%u%s, i%u%s)",
                   fp_cuda_type(e->k->values.items[value].dtype), before,
                   loops->items[loops->count - 1].variable, x,
                   loops->items[loops->count - 2].variable, y);
}

static void print_formula(fp_cuda_emitter *e, uint32_t id)
{
    const fp_loop_value *value = &e->k->values.items[id];

    if (value->form == FP_VALUE_LOAD && fp_find_id(FP_IDS(e->nest->turned), id) != FP_NONE) {
        fp_cuda_cell(e, id, " + lane", "");
    } else if (value->form == FP_VALUE_LOAD) {
        fp_cuda_access(e, &value->access, true);
    } else if (value->form == FP_VALUE_IOTA) {
        print_position(e, value->access.at, true, "i64");
    } else if (value->form == FP_VALUE_CONSTANT) {
        fp_cuda_number(e, value->number);
    } else {
        if (value->form == FP_VALUE_INDEX)
            fp_text_add(e->out, "checked_index(");
        else if (value->how == FP_DO_CAST)
            fp_text_format(e->out, "do_cast<%s>(", fp_cuda_type(value->dtype));
        else
            fp_text_format(e->out, "do_%s(", fp_primitives[value->how].name);
        for (int i = 0; i < 3 && value->operands[i] != FP_NONE; i++) {
            fp_text_add(e->out, i ? ", " : "");
            fp_cuda_element(e, value->operands[i]);
        }
        fp_text_add(e->out, value->form == FP_VALUE_INDEX ? ", " : "");
        if (value->form == FP_VALUE_INDEX)
            fp_cuda_size(e, value->extent, "i64");
        fp_text_add(e->out, ")");
    }
}

void fp_cuda_load(fp_cuda_emitter *e, uint32_t id)
{
    const fp_access *access = &e->k->values.items[id].access;

    fp_cuda_line(e, "");
    fp_text_format(e->out, "load<IS_ALIGNED(%u)>(", e->schedule->slots.items[access->buffer]);
    print_lanes(e, id);
    fp_text_add(e->out, ", ");
    fp_cuda_access(e, access, false);
    fp_text_add(e->out, ");");
}

void fp_cuda_value(fp_cuda_emitter *e, uint32_t id)
{
    const fp_loop_value *value = &e->k->values.items[id];

    if (value->form == FP_VALUE_LOAD && fp_has_adjacent_lanes(e->k, value->access.at, e->lane)) {
        fp_cuda_load(e, id);
        return;
    }
    fp_cuda_line(e, fp_cuda_has_lanes(e, id) ? "EACH " : "");
    fp_cuda_element(e, id);
    fp_text_add(e->out, " = ");
    print_formula(e, id);
    fp_text_add(e->out, ";");
}

void fp_cuda_store(fp_cuda_emitter *e, uint32_t id, const char *condition)
{
    const fp_store *store = &e->k->stores.items[id];

    fp_cuda_line(e, condition);
    if (fp_has_adjacent_lanes(e->k, store->access.at, e->lane)) {
        fp_text_format(e->out, "store<IS_ALIGNED(%u), V>(",
                       e->schedule->slots.items[store->access.buffer]);
        fp_cuda_access(e, &store->access, false);
        fp_text_add(e->out, ", ");
        print_lanes(e, store->value);
        fp_text_add(e->out, fp_cuda_has_lanes(e, store->value) ? ");" : "[0]);");
        return;
    }
    fp_text_add(e->out, e->lane == FP_NONE ? "" : "EACH ");
    fp_cuda_access(e, &store->access, true);
    fp_text_add(e->out, " = ");
    fp_cuda_element(e, store->value);
    fp_text_add(e->out, ";");
}
