#include "formats/text/fragment.h"

#include <string.h>

#include "formats/text/syntax.h"

static fp_scanner start(fp_fragment_reader *r, const char *text, fp_error *error)
{
    fp_scanner s = fp_scanner_over((fp_blob){text, strlen(text)});

    s.open_brackets = 1; /* so a line end is a blank */
    s.model = r->model;
    s.scratch = r->scratch;
    s.error = error;
    s.recent_ops = r->recent_ops;
    return s;
}

static fp_status finish(fp_scanner *s, fp_status status)
{
    FP_TRY(fp_arena_status(s->scratch));
    FP_TRY(fp_arena_status(&s->model->arena));
    FP_TRY(status);
    return fp_scan_peek(s) == FP_END_OF_TEXT ? FP_OK : fp_scan_expected(s, "nothing more");
}

fp_status fp_read_type_text(fp_fragment_reader *r, const char *text, fp_type *type, fp_error *error)
{
    fp_scanner s = start(r, text, error);

    return finish(&s, fp_read_type(&s, type));
}

fp_status fp_read_values_text(fp_fragment_reader *r, const char *text, fp_tensor *tensor,
                              fp_error *error)
{
    fp_scanner s = start(r, text, error);

    return finish(&s, fp_read_values(&s, tensor));
}

fp_status fp_read_op_text(fp_fragment_reader *r, const char *text, fp_op *op, fp_error *error)
{
    fp_scanner s = start(r, text, error);

    return finish(&s, fp_scan_op(&s, op));
}

fp_status fp_read_params_text(fp_fragment_reader *r, const char *text, fp_op op,
                              fp_any_params *params, fp_error *error)
{
    fp_scanner s = start(r, text, error);
    fp_status status = FP_OK;
    uint64_t given = 0;

    *params = fp_default_params(op);
    while (status == FP_OK && (given == 0 || fp_scan_accept(&s, ',')) &&
           fp_scan_peek(&s) != FP_END_OF_TEXT)
        status = fp_read_field(&s, op, params, &given);
    return finish(&s, status);
}

fp_status fp_write_type_text(const fp_model *model, const fp_type *type, fp_text *out)
{
    fp_arena scratch = fp_arena_make(&model->arena.allocator);
    fp_printer printer;
    fp_status status = fp_printer_start(&printer, model, &scratch, out);

    if (status == FP_OK) {
        fp_print_type(&printer, type);
        status = fp_arena_status(&scratch);
    }
    fp_arena_free(&scratch);
    return status == FP_OK ? fp_text_status(out) : status;
}

void fp_write_params_text(fp_op op, const void *params, fp_text *out)
{
    fp_print_fields(&(fp_printer){.out = out}, &(fp_node){.op = (uint16_t)op, .params = params});
}
