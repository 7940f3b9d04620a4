#include "report/targets.h"

#include "cost/target.h"
#include "report/json.h"
#include "report/page.h"

typedef FP_VEC(const fp_target *) target_vec;

static void write_json(fp_stream *stream, const target_vec *targets)
{
    fp_json json = fp_json_begin(stream, "fuseplan.targets");

    fp_json_open_lines(&json, "targets");
    for (uint32_t i = 0; i < targets->count; i++) {
        fp_json_open(&json, NULL, '{');
        fp_json_string(&json, "name", fp_target_name(targets->items[i]));
        fp_json_string(&json, "description", fp_target_description(targets->items[i]));
        fp_json_close(&json, '}');
    }
    fp_json_close(&json, ']');
    fp_json_end(&json);
}

static void print_text(fp_stream *stream, const target_vec *targets)
{
    fp_table table = {stream, "lrrre"};

    fp_paragraph(stream, "Built-in targets");
    FP_ROW(&table, "name", "compute/s", "memory/s", "fused kinds", "description");
    for (uint32_t i = 0; i < targets->count; i++) {
        const fp_target *target = targets->items[i];

        FP_ROW(&table, fp_target_name(target),
               fp_in_flops((uint64_t)(1e9 * fp_target_flops_per_ns(target))).text,
               fp_in_bytes((uint64_t)(1e9 * fp_target_bytes_per_ns(target))).text,
               fp_in_full(fp_target_spec_count(target)).text, fp_target_description(target));
    }
    fp_table_print(&table);
    fp_text_add(&stream->text, "\n");
    fp_paragraph(stream, "`fuseplan targets NAME` prints one as JSON: edit that, and use it with "
                         "--target FILE.");
}

fp_status fp_report_targets(fp_stream *stream, fp_format format, fp_error *error)
{
    target_vec targets = {0};

    for (const char *name; (name = fp_builtin_target_name(targets.count)) != NULL;) {
        const fp_target *target;

        FP_TRY(fp_target_load(&stream->scratch, name, &target, error));
        FP_TRY(FP_PUSH(&stream->scratch, &targets, target));
    }
    if (format == FP_FORMAT_JSON)
        write_json(stream, &targets);
    else
        print_text(stream, &targets);
    return FP_OK;
}
