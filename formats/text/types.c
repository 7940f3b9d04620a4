#include "formats/text/syntax.h"

#include <string.h>

#include "base/quote.h"

fp_status fp_printer_start(fp_printer *p, const fp_model *model, fp_arena *scratch, fp_text *out)
{
    uint32_t count = fp_symbol_count(model->exprs);

    *p = (fp_printer){model->exprs, out, scratch, .spelling = {.arena = scratch},
                      .printed = FP_NEW(scratch, bool, count)};
    for (uint32_t i = 0; i < count; i++) {
        const char *identifier = fp_symbol_at(model->exprs, i)->identifier;

        fp_pool_intern(scratch, &p->identifiers, identifier, strlen(identifier));
    }
    return fp_arena_status(scratch);
}

void fp_print_name(fp_printer *p, const char *name)
{
    if (fp_needs_quotes(name))
        fp_text_add_quoted(p->out, name);
    else
        fp_text_add(p->out, name);
}

static void print_token(fp_printer *p, const char *token, size_t length)
{
    uint32_t index = fp_pool_find(&p->identifiers, token, length);
    const fp_symbol_info *symbol = index == FP_NONE ? NULL : fp_symbol_at(p->exprs, index);

    if (symbol)
        p->printed[index] = true;
    if (symbol && strcmp(symbol->name, symbol->identifier) != 0)
        fp_text_add_quoted(p->out, symbol->name);
    else
        fp_text_append(p->out, token, length);
}

/* An expression prints its symbols' identifiers, but it is their names that must read back. */
void fp_print_size(fp_printer *p, fp_expr size)
{
    fp_text_clear(&p->spelling);
    fp_expr_print(p->exprs, fp_is_known(size) ? size : FP_UNKNOWN, FP_SPELL_EXACT, &p->spelling);
    for (const char *at = fp_text_string(&p->spelling); *at;) {
        size_t length = 1;

        while (fp_is_letter(*at) && (fp_is_letter(at[length]) || fp_is_digit(at[length])))
            length++;
        print_token(p, at, length);
        at += length;
    }
}

static fp_status read_sizes(fp_scanner *s, fp_expr *sizes, int *count)
{
    for (*count = 0; fp_scan_next_item(s, ']', (size_t)*count); ++*count) {
        const char *at = s->at;
        int64_t value;

        if (*count == FP_MAX_RANK)
            return fp_scan_fail(s, at, FP_ERR_LIMIT,
                                "a tensor has at most %d axes; leave its sizes out", FP_MAX_RANK);
        FP_TRY(fp_scan_size(s, &sizes[*count]));
        if (fp_as_int(s->model->exprs, sizes[*count], &value) && value < 0)
            return fp_scan_fail(s, at, FP_ERR_FORMAT,
                                "a size cannot be negative; for one that varies, write a name");
    }
    return fp_scan_expect(s, ']');
}

static void print_sizes(fp_printer *p, const fp_expr *sizes, int count)
{
    fp_text_add(p->out, "[");
    for (int i = 0; i < count; i++) {
        fp_text_add(p->out, i ? ", " : "");
        fp_print_size(p, sizes[i]);
    }
    fp_text_add(p->out, "]");
}

static fp_status read_tensor_type(fp_scanner *s, fp_type *type)
{
    int count;

    FP_TRY(fp_scan_dtype(s, &type->dtype));
    if (!fp_scan_accept(s, '['))
        return FP_OK;
    FP_TRY(read_sizes(s, type->dims, &type->rank));

    const char *at = fp_scan_position(s);

    type->has_strides = fp_scan_keyword(s, "strides");
    if (!type->has_strides)
        return FP_OK;
    FP_TRY(fp_scan_expect(s, '['));
    FP_TRY(read_sizes(s, type->strides, &count));
    if (count != type->rank)
        return fp_scan_fail(s, at, FP_ERR_FORMAT, "%d strides for %d axes; give one for each axis",
                            count, type->rank);
    return FP_OK;
}

static void print_tensor_type(fp_printer *p, const fp_type *type)
{
    fp_text_add(p->out, fp_dtype_name(type->dtype));
    if (type->rank == FP_RANK_UNKNOWN)
        return;
    print_sizes(p, type->dims, type->rank);
    if (type->has_strides) {
        fp_text_add(p->out, " strides");
        print_sizes(p, type->strides, type->rank);
    }
}

static fp_status read_items(fp_scanner *s, fp_type *sequence)
{
    FP_VEC(const fp_type *) items = {0};

    while (fp_scan_next_item(s, ')', items.count)) {
        fp_type item = fp_unknown_type;

        if (items.count == FP_MAX_ITEMS)
            return fp_scan_fail(
                s, s->at, FP_ERR_LIMIT,
                "a sequence lists at most %d items; write `sequence[n] of` what they share",
                FP_MAX_ITEMS);
        FP_TRY(read_tensor_type(s, &item));
        FP_TRY(FP_PUSH(s->scratch, &items, fp_intern_type(s->model, &item)));
    }
    sequence->items = items.items;
    sequence->length = fp_count(s->model->exprs, items.count);
    return fp_scan_expect(s, ')');
}

fp_status fp_read_type(fp_scanner *s, fp_type *type)
{
    *type = fp_unknown_type;
    type->optional = fp_scan_keyword(s, "optional");
    if (fp_scan_keyword(s, "other")) {
        type->container = FP_OTHER_CONTAINER;
        return FP_OK;
    }
    if (fp_scan_keyword(s, "sequence")) {
        type->container = FP_SEQUENCE;
        if (fp_scan_accept(s, '(')) {
            FP_TRY(read_items(s, type));
        } else if (fp_scan_accept(s, '[')) {
            FP_TRY(fp_scan_size(s, &type->length));
            FP_TRY(fp_scan_expect(s, ']'));
        }
        if (!fp_scan_keyword(s, "of"))
            return fp_scan_expected(s, "'of' and the type of the items");
    }
    return read_tensor_type(s, type);
}

static void print_sequence(fp_printer *p, const fp_type *type)
{
    uint64_t length;

    fp_text_add(p->out, "sequence");
    if (type->items && fp_as_count(p->exprs, type->length, &length) && length > 0) {
        for (uint64_t i = 0; i < length; i++) {
            fp_text_add(p->out, i ? ", " : "(");
            print_tensor_type(p, type->items[i]);
        }
        fp_text_add(p->out, ")");
    } else if (fp_is_known(type->length)) {
        print_sizes(p, &type->length, 1);
    }
    fp_text_add(p->out, " of ");
}

void fp_print_type(fp_printer *p, const fp_type *type)
{
    fp_text_add(p->out, type->optional ? "optional " : "");
    if (type->container == FP_OTHER_CONTAINER) {
        fp_text_add(p->out, "other");
        return;
    }
    if (type->container == FP_SEQUENCE)
        print_sequence(p, type);
    print_tensor_type(p, type);
}
