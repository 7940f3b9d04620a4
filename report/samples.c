#include "report/samples.h"

#include <string.h>

#include "formats/load.h"
#include "ir/shape/infer.h"

static const struct {
    fp_op op;
    const char *line;
} samples[] = {
#define FP_SAMPLE(id, line) {FP_OP_##id, line},
#include "report/samples.def"
#undef FP_SAMPLE
};

/* What a kind's traits say of its operands, for the kinds that samples.def leaves out. */
static bool add_plain_sample(fp_op op, fp_text *out)
{
    const fp_op_info *info = &fp_ops[op];
    uint32_t operands = info->max_operands == FP_ANY_COUNT ? 2 : info->min_operands;
    const char *type = fp_op_is(op, FP_TRAIT_MAP) ? "f32[n]" : "f32[m, n]";

    if (!fp_op_is(op, FP_TRAIT_MAP | FP_TRAIT_REDUCE | FP_TRAIT_ROWS))
        return false;
    fp_text_format(out, "%s(", info->name);
    for (uint32_t i = 0; i < operands; i++)
        fp_text_format(out, "%s%s", i ? ", " : "", type);
    fp_text_add(out, fp_op_is(op, FP_TRAIT_REDUCE) ? ", [1])" : ")");
    return true;
}

bool fp_sample_text(fp_op op, uint32_t index, fp_text *out)
{
    uint32_t seen = 0;

    for (size_t i = 0; i < FP_COUNT_OF(samples); i++) {
        if (samples[i].op == op && seen++ == index) {
            fp_text_add(out, samples[i].line);
            return true;
        }
    }
    return seen == 0 && index == 0 && add_plain_sample(op, out);
}

/* Moves each type out of `line` into a declaration, unless a colon shows that it is in one. */
static void expand(const char *line, fp_text *inputs, fp_text *nodes)
{
    static const char word_bytes[] = "abcdefghijklmnopqrstuvwxyz0123456789_";

    if (line[strcspn(line, "=(")] == '(')
        fp_text_add(nodes, "y = ");
    for (unsigned count = 0; *line;) {
        size_t length = strspn(line, word_bytes);
        const char *end = strchr(line, ']');
        fp_dtype dtype;

        if (line[length] == '[' && end && fp_dtype_parse(line, length, &dtype)) {
            length = (size_t)(end + 1 - line);
            fp_text_format(inputs, "input in%u: %.*s\n", count, (int)length, line);
            fp_text_format(nodes, "in%u", count++);
        } else {
            length = *line == ':' ? strcspn(line, "[;") : length + (length == 0);
            fp_text_append(nodes, line, length);
        }
        line += length;
    }
}

fp_status fp_sample_load(fp_model *model, const char *line, fp_error *error)
{
    fp_text source = {.arena = &model->arena}, nodes = {.arena = &model->arena};

    fp_text_add(&source, "fuseplan 1\n");
    expand(line, &source, &nodes);
    fp_text_add(&source, fp_text_string(&nodes));
    FP_TRY(fp_text_status(&source));
    FP_TRY(fp_load_bytes(model, (fp_blob){source.bytes, source.length}, error));
    return fp_infer(model, error);
}
