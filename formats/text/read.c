/* The statements of the text IR. */
#include "formats/text/text.h"

#include <inttypes.h>

#include "base/suggest.h"
#include "formats/text/literal.h"
#include "formats/text/scope.h"
#include "ir/build.h"

/* Room for the header after a long opening comment. */
enum { SNIFFED_BYTES = 1 << 16 };

typedef struct {
    fp_scanner scanner;
    fp_untyped_literals untyped;
    fp_op recent_ops[FP_RECENT_OPS];
} reader;

typedef struct {
    const char *keyword;
    fp_status (*read)(fp_scanner *s, fp_scope *scope, fp_role role);
    fp_role role;
} declaration;

static fp_status read_statements(reader *r, fp_scope *scope);

static fp_status read_source(fp_scanner *s, fp_scope *scope, fp_role role)
{
    fp_type type = fp_unknown_type;
    uint32_t id;

    FP_TRY(fp_scope_define(s, scope, &id));

    fp_tensor *tensor = &scope->graph->tensors.items[id];

    tensor->role = (uint8_t)role;
    tensor->declared = NULL;
    if (role == FP_ROLE_INPUT || role == FP_ROLE_OVERRIDABLE)
        FP_TRY(FP_PUSH(&s->model->arena, &scope->graph->inputs, id));
    else
        tensor->stage = FP_STAGE_CONSTANT;
    if (fp_scan_accept(s, ':')) {
        FP_TRY(fp_read_type(s, &type));
        tensor->type = tensor->declared = fp_intern_type(s->model, &type);
        FP_TRY(fp_arena_status(&s->model->arena));
    } else if (role != FP_ROLE_INPUT) {
        return fp_scan_expected(s, "':' and a type");
    }
    if (role == FP_ROLE_INPUT && fp_scan_peek(s) == '=')
        return fp_scan_fail(
            s, s->at, FP_ERR_FORMAT,
            "an input has no values; declare it as a `weight`, or as `overridable`");
    return fp_scan_accept(s, '=') ? fp_read_values(s, tensor) : FP_OK;
}

static fp_status read_hint(fp_scanner *s, fp_tensor *tensor)
{
    fp_type type;

    if (!fp_scan_accept(s, ':'))
        return FP_OK;
    FP_TRY(fp_read_type(s, &type));
    if (tensor->role == FP_ROLE_RESULT)
        tensor->declared = fp_intern_type(s->model, &type);
    return FP_OK;
}

static fp_status read_outputs(fp_scanner *s, fp_scope *scope, fp_role role)
{
    (void)role;
    do {
        uint32_t id;

        FP_TRY(fp_scope_use(s, scope, &id));
        FP_TRY(read_hint(s, &scope->graph->tensors.items[id]));
        FP_TRY(FP_PUSH(&s->model->arena, &scope->graph->outputs, id));
    } while (fp_scan_accept(s, ','));
    return FP_OK;
}

static fp_status read_symbol(fp_scanner *s, fp_scope *scope, fp_role role)
{
    fp_exprs *x = s->model->exprs;
    const char *at = fp_scan_position(s), *name;
    uint32_t count = fp_symbol_count(x);

    (void)scope;
    (void)role;
    FP_TRY(fp_scan_string(s, "the name of a size", &name));
    FP_TRY(fp_scan_expect(s, ':'));
    if (fp_scan_keyword(s, "data"))
        fp_symbol(x, name, FP_SYMBOL_DATA);
    else if (fp_scan_keyword(s, "unnamed"))
        fp_symbol(x, name, FP_SYMBOL_UNNAMED);
    else
        return fp_scan_expected(s, "'data' or 'unnamed'");
    FP_TRY(fp_arena_status(&s->model->arena));
    if (fp_symbol_count(x) == count)
        return fp_scan_fail(s, at, FP_ERR_FORMAT, "declare '%s' once, before its first use", name);
    return FP_OK;
}

static const declaration declarations[] = {
    {"input", read_source, FP_ROLE_INPUT},
    {"weight", read_source, FP_ROLE_WEIGHT},
    {"overridable", read_source, FP_ROLE_OVERRIDABLE},
    {"folded", read_source, FP_ROLE_FOLDED},
    {"output", read_outputs},
    {"size", read_symbol},
};

static fp_status read_results(fp_scanner *s, fp_scope *scope)
{
    do {
        uint32_t id = FP_NONE;

        if (!fp_scan_keyword(s, "_")) {
            FP_TRY(fp_scope_define(s, scope, &id));
            FP_TRY(read_hint(s, &scope->graph->tensors.items[id]));
        }
        FP_TRY(FP_PUSH(s->scratch, &scope->outputs, id));
    } while (fp_scan_accept(s, ','));
    return fp_scan_expect(s, '=');
}

/* What follows the next word. */
static int peek_past_word(const fp_scanner *s)
{
    fp_scanner ahead = *s;

    return fp_scan_word(&ahead).size ? fp_scan_peek(&ahead) : '\0';
}

static fp_status read_operand(reader *r, fp_scope *scope, fp_op op)
{
    fp_scanner *s = &r->scanner;
    const char *at = fp_scan_position(s);
    uint32_t id = FP_NONE;

    if (fp_at_literal(s))
        FP_TRY(fp_read_literal(s, scope->graph, op, &r->untyped, &id));
    else if (peek_past_word(s) == '(')
        return fp_scan_fail(s, at, FP_ERR_FORMAT,
                            "calls do not nest; give this result a name on a line of its own");
    else if (!fp_scan_keyword(s, "_"))
        FP_TRY(fp_scope_use(s, scope, &id));
    else if (scope->operands.count < fp_ops[op].min_operands)
        return fp_scan_fail(s, at, FP_ERR_INVALID_GRAPH, "%s needs this operand", fp_ops[op].name);
    return FP_PUSH(s->scratch, &scope->operands, id);
}

static fp_status read_arguments(reader *r, fp_scope *scope, fp_op op, fp_any_params *params)
{
    fp_scanner *s = &r->scanner;
    uint64_t given = 0;

    FP_TRY(fp_scan_expect(s, '('));
    for (size_t i = 0; fp_scan_next_item(s, ')', i); i++)
        FP_TRY(peek_past_word(s) == '=' ? fp_read_field(s, op, params, &given)
                                        : read_operand(r, scope, op));
    return fp_scan_expect(s, ')');
}

static fp_status read_annotations(fp_scanner *s, fp_scope *scope, fp_node_spec *spec)
{
    for (;;) {
        if (fp_scan_accept(s, '@')) {
            FP_TRY(fp_scan_string(s, "the node's name", &spec->name));
        } else if (fp_scan_keyword(s, "as")) {
            FP_TRY(fp_scan_string(s, "the node's label", &spec->label));
        } else if (fp_scan_keyword(s, "after")) {
            do
                FP_TRY(fp_scope_order(s, scope));
            while (fp_scan_accept(s, ','));
        } else {
            return FP_OK;
        }
    }
}

static fp_status read_body(reader *r, fp_scope *outer, fp_graph **body)
{
    fp_scanner *s = &r->scanner;
    fp_scope scope = {FP_NEW(&s->model->arena, fp_graph, 1), outer, outer->nesting + 1};

    FP_TRY_ALLOC(scope.graph);
    if (scope.nesting > FP_MAX_NESTING)
        return fp_scan_fail(s, s->at, FP_ERR_LIMIT,
                            "bodies nest more than %d deep; flatten the model", FP_MAX_NESTING);
    *body = scope.graph;
    FP_TRY(fp_scan_expect(s, '{'));
    FP_TRY(read_statements(r, &scope));
    FP_TRY(fp_scan_expect(s, '}'));
    return fp_scope_close(s, &scope);
}

static fp_status read_bodies(reader *r, fp_scope *scope, fp_node_spec *spec)
{
    fp_scanner *s = &r->scanner;
    uint32_t needed = spec->op == FP_OP_IF ? 2 : fp_op_is(spec->op, FP_TRAIT_BODY);
    uint32_t allowed = spec->op == FP_OP_OPAQUE ? FP_COUNT_OF(spec->bodies) : needed;

    for (uint32_t i = 0; i < needed || (i < allowed && fp_scan_peek(s) == '{'); i++) {
        if (i < needed)
            fp_scan_to_statement(s);
        if (i == 1 && spec->op == FP_OP_IF)
            fp_scan_keyword(s, "else");
        FP_TRY(read_body(r, scope, &spec->bodies[i]));
    }
    return FP_OK;
}

static fp_status read_node(reader *r, fp_scope *scope)
{
    fp_scanner *s = &r->scanner;
    int second = peek_past_word(s);
    fp_any_params params;
    fp_node_spec spec = {.params = &params};

    scope->outputs.count = scope->operands.count = scope->captured.count = scope->after.count = 0;
    if (second != '(' && second != '!')
        FP_TRY(read_results(s, scope));

    const char *at = fp_scan_position(s);

    FP_TRY(fp_scan_op(s, &spec.op));
    spec.in_place = fp_scan_accept(s, '!');
    params = fp_default_params(spec.op);
    FP_TRY(read_arguments(r, scope, spec.op, &params));
    spec.label = fp_default_label(spec.op, &params);
    FP_TRY(read_annotations(s, scope, &spec));
    FP_TRY(read_bodies(r, scope, &spec));
    spec.outputs = FP_IDS(scope->outputs);
    spec.operands = FP_IDS(scope->operands);
    spec.captured = FP_IDS(scope->captured);
    spec.after = FP_IDS(scope->after);

    fp_status status = fp_add_node(s->model, scope->graph, &spec, s->error);

    if (status != FP_OK && status != FP_ERR_NOMEM)
        fp_scan_locate(s, at);
    return status;
}

/* No word is reserved: a statement is a declaration when a name follows its first word. */
static bool at_declaration(const fp_scanner *s)
{
    fp_scanner ahead = *s;

    return fp_scan_word(&ahead).size && (fp_scan_peek(&ahead) == '"' || fp_scan_word(&ahead).size);
}

static fp_status read_declaration(fp_scanner *s, fp_scope *scope)
{
    for (size_t i = 0; i < FP_COUNT_OF(declarations); i++)
        if (fp_scan_keyword(s, declarations[i].keyword))
            return declarations[i].read(s, scope, declarations[i].role);

    fp_blob word = fp_scan_word(s);
    fp_suggestion suggestion = fp_suggest_for(word.bytes, word.size);

    for (size_t i = 0; i < FP_COUNT_OF(declarations); i++)
        fp_suggest(&suggestion, declarations[i].keyword);
    return fp_scan_fail(s, word.bytes, FP_ERR_FORMAT, "unknown statement '%.*s'%s", FP_WORD(word),
                        fp_did_you_mean(&suggestion, "; a node is written `y = op(x)`"));
}

static bool at_end_of_graph(fp_scanner *s)
{
    return fp_scan_peek(s) == FP_END_OF_TEXT || fp_scan_peek(s) == '}';
}

static fp_status end_statement(fp_scanner *s)
{
    if (fp_scan_peek(s) == '\n' || fp_scan_peek(s) == ';' || at_end_of_graph(s))
        return FP_OK;
    return fp_scan_expected(s, "the end of the line");
}

static fp_status read_statements(reader *r, fp_scope *scope)
{
    fp_scanner *s = &r->scanner;

    for (fp_scan_to_statement(s); !at_end_of_graph(s); fp_scan_to_statement(s)) {
        FP_TRY(at_declaration(s) ? read_declaration(s, scope) : read_node(r, scope));
        FP_TRY(end_statement(s));
    }
    return FP_OK;
}

static fp_status read_header(fp_scanner *s)
{
    int64_t version;

    fp_scan_to_statement(s);
    if (!fp_scan_keyword(s, "fuseplan"))
        return fp_scan_fail(s, s->at, FP_ERR_FORMAT,
                            "the text IR starts with its version; add the line `fuseplan %d`",
                            FP_TEXT_VERSION);

    const char *at = fp_scan_position(s);

    if (!fp_scan_at_number(s))
        return fp_scan_expected(s, "the version, as in `fuseplan 1`");
    FP_TRY(fp_scan_int(s, &version));
    if (version < 1 || version > FP_TEXT_VERSION)
        return fp_scan_fail(s, at, FP_ERR_UNSUPPORTED,
                            "this is version %" PRId64 " of the text IR, and this fuseplan reads "
                            "version %d; use the fuseplan that wrote it",
                            version, FP_TEXT_VERSION);
    return end_statement(s);
}

static fp_status read_model(reader *r)
{
    fp_scanner *s = &r->scanner;
    fp_scope scope = {.graph = s->model->graph};

    FP_TRY(read_header(s));
    FP_TRY(read_statements(r, &scope));
    if (fp_scan_peek(s) == '}')
        return fp_scan_fail(s, s->at, FP_ERR_FORMAT, "this '}' closes no body");
    FP_TRY(fp_scope_close(s, &scope));
    return fp_settle_literals(s, &r->untyped);
}

fp_status fp_text_read(fp_model *model, fp_blob bytes, fp_error *error)
{
    fp_arena scratch = fp_arena_make(&model->arena.allocator);
    reader r = {.scanner = fp_scanner_over(bytes)};

    r.scanner.model = model;
    r.scanner.scratch = &scratch;
    r.scanner.error = error;
    r.scanner.recent_ops = r.recent_ops;

    fp_status status = read_model(&r);
    bool out_of_memory = scratch.failed || model->arena.failed;

    fp_arena_free(&scratch);
    return out_of_memory ? FP_ERR_NOMEM : status;
}

bool fp_looks_like_text_ir(fp_blob bytes)
{
    fp_scanner s = fp_scanner_over(
        (fp_blob){bytes.bytes, bytes.size < SNIFFED_BYTES ? bytes.size : SNIFFED_BYTES});

    fp_scan_to_statement(&s);
    return fp_scan_keyword(&s, "fuseplan") ||
           ((fp_scan_keyword(&s, "input") || fp_scan_keyword(&s, "weight")) &&
            peek_past_word(&s) == ':');
}
