#include "report/launch.h"

#include "cost/profile/fields.h"
#include "report/units.h"

/* Below this share of a tile, padding is the thing to point at. */
static const double poor_fill = 0.5;

static uint64_t whole(double number)
{
    return number < (double)UINT64_MAX ? (uint64_t)number : UINT64_MAX;
}

/* "2 rows" where each block has one, else "24 blocks". */
static fp_figure count_blocks(const fp_dispatch *dispatch)
{
    fp_work_class work_class = dispatch->grid.work_class;
    uint64_t blocks = whole(dispatch->launch.blocks);
    bool by_row =
        (work_class == FP_WORK_REDUCE || work_class == FP_WORK_ROWS) && blocks == dispatch->grid.m;

    return fp_so_many(blocks, by_row ? "row" : "block");
}

static void describe_blocks(const fp_chip *chip, const fp_dispatch *dispatch, fp_text *out)
{
    const fp_launch *launch = &dispatch->launch;
    bool one = launch->blocks == 1;

    if (launch->blocks < chip->units)
        fp_text_format(out, "%s keep%s %s of %s busy, for %s", count_blocks(dispatch).text,
                       one ? "s" : "", fp_in_full(whole(launch->blocks)).text,
                       fp_so_many(whole(chip->units), "unit").text,
                       fp_so_many(whole(launch->steps), "step").text);
    else
        fp_text_format(out, "%s of %s share%s %s", count_blocks(dispatch).text,
                       fp_so_many(whole(launch->steps), "step").text, one ? "s" : "",
                       fp_so_many(whole(chip->units), "unit").text);
    if (launch->fill < poor_fill)
        fp_text_format(out, ", and padding wastes %d%% of each tile",
                       (int)(100 * (1 - launch->fill)));
}

void fp_describe_launch(const fp_target *target, const fp_dispatch *dispatch, fp_text *out)
{
    const fp_launch *launch = &dispatch->launch;

    switch (launch->bound) {
    case FP_BOUND_LAUNCH:
        fp_text_add(out, "the launch takes longer than the work");
        break;
    case FP_BOUND_BLOCKS:
        describe_blocks(&fp_target_device(target)->chip, dispatch, out);
        break;
    case FP_BOUND_SPLIT:
        fp_text_format(out, "the work is split over %s, and their results must be combined",
                       fp_so_many(whole(launch->blocks), "block").text);
        break;
    case FP_BOUND_MEMORY:
        fp_text_format(out, "it waits for %s, %s", fp_in_bytes(dispatch->grid.bytes).text,
                       launch->cached == 1   ? "which the cache holds"
                       : launch->cached == 0 ? "more than the cache holds"
                                             : "of which the cache holds a part");
        break;
    }
}

void fp_json_kernel(fp_json *json, const fp_workload *work)
{
    fp_json_open(json, "kernel", '{');
    fp_json_string(json, "kind", work->kind);
    if (work->op != FP_OP_OPAQUE)
        fp_json_string(json, "op", fp_ops[work->op].name);
    fp_json_string(json, "class", fp_work_class_name(work->work_class));
    fp_json_string(json, "dtype", fp_dtype_name(work->dtype));
    for (const fp_work_field *field = fp_work_fields; field->name; field++) {
        uint64_t value = fp_work_field_value(work, field);

        if (value > 0 && field->size == sizeof(bool))
            fp_json_flag(json, field->name, true);
        else if (value > 0)
            fp_json_number(json, field->name, value);
    }
    fp_json_close(json, '}');
}

void fp_json_routine(fp_json *json, const fp_target *target, const fp_workload *work)
{
    fp_dispatch dispatch;

    if (fp_target_dispatch(target, work, &dispatch))
        fp_json_string(json, "routine", dispatch.routine->name);
}

void fp_json_launch(fp_json *json, const fp_target *target, const fp_workload *work)
{
    static const char *const bounds[] = {[FP_BOUND_LAUNCH] = "launch",
                                         [FP_BOUND_BLOCKS] = "blocks",
                                         [FP_BOUND_MEMORY] = "memory",
                                         [FP_BOUND_SPLIT] = "split"};
    fp_dispatch dispatch;

    if (!fp_target_dispatch(target, work, &dispatch))
        return;
    fp_json_open(json, "launch", '{');
    fp_json_string(json, "routine", dispatch.routine->name);
    fp_json_number(json, "blocks", whole(dispatch.launch.blocks));
    fp_json_number(json, "steps", whole(dispatch.launch.steps));
    fp_json_string(json, "bound", bounds[dispatch.launch.bound]);
    fp_json_kernel(json, work);
    fp_json_close(json, '}');
}
