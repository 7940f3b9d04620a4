/* The body of a nest. */
#include "backends/cpu/emit/emitter.h"

typedef struct {
    fp_emitter *e;
    const fp_nest *nest;
    uint32_t blocked;  /* the variable that goes in blocks, or FP_NONE */
    fp_variables open; /* any other is 0, or if it is blocked, at the start of its block */
    uint32_t vector;   /* the variable of the open vector loop, or FP_NONE */
    struct {
        fp_variables open;
        const fp_statement *opening;
    } enclosing[FP_MAX_LOOPS + 2];
    int depth;
} writer;

static void print_variable(const writer *w, uint32_t id)
{
    const fp_variable *variable = &w->e->kernel->variables.items[id];
    static const char *const spellings[] = {[FP_VARIABLE_TILE] = "row",
                                            [FP_VARIABLE_OUTER] = "i%u",
                                            [FP_VARIABLE_INNER] = "j%u",
                                            [FP_VARIABLE_GATHERED] = "v%u"};
    bool is_waiting =
        w->blocked != FP_NONE && id == w->blocked && !(w->open & fp_only_variable(id));

    fp_print(w->e, is_waiting ? "begin" : spellings[variable->role], variable->place);
}

static void print_position(const writer *w, const fp_affine *at)
{
    const char *separator = "";

    for (uint32_t i = 0; i < at->count; i++) {
        fp_stride stride = at->strides[i];

        if (!(w->open & fp_only_variable(stride.variable)) && stride.variable != w->blocked &&
            w->e->kernel->variables.items[stride.variable].role != FP_VARIABLE_GATHERED)
            continue;
        fp_print(w->e, separator);
        print_variable(w, stride.variable);
        if (stride.step != FP_ONE)
            fp_print(w->e, " * %E", stride.step);
        separator = " + ";
    }
    if (at->first != FP_NOUGHT || !*separator)
        fp_print(w->e, "%s%E", separator, at->first);
}

static void print_address(const writer *w, fp_access access)
{
    fp_print(w->e, "&%B[", access.buffer);
    print_position(w, access.at);
    fp_print(w->e, "]");
}

/* Opens a call of load_f32 or its like, up to its number of lanes. */
static void print_access(const writer *w, const char *verb, fp_access access)
{
    const fp_buffer *buffer = &w->e->kernel->buffers.items[access.buffer];
    fp_expr step = fp_step_of(access.at, w->vector);
    const char *lanes = buffer->has_margin && step == FP_ONE ? "LANES" : "n";

    fp_print(w->e, "%s_%s(", verb, fp_dtype_name(buffer->dtype));
    print_address(w, access);
    fp_print(w->e, ", %E, %s", step, w->vector == FP_NONE ? "1" : lanes);
}

static void print_store(const writer *w, uint32_t value, fp_access access)
{
    const fp_loop_value *stored = &w->e->kernel->values.items[value];

    /* A store of f16 rounds by itself, which spares two conversions. */
    if (stored->form == FP_VALUE_MAP && stored->how == FP_DO_CAST && stored->dtype == FP_DTYPE_F16)
        value = stored->operands[0];
    fp_print_line(w->e, "%s", "");
    print_access(w, "store", access);
    fp_print(w->e, ", v%u);", value);
}

static void print_map(const writer *w, const fp_loop_value *value)
{
    fp_emitter *e = w->e;
    const fp_primitive_info *info = &fp_primitives[value->how];
    const fp_loop_value *last = &e->kernel->values.items[value->operands[info->operand_count - 1]];

    fp_print(e, value->dtype == FP_DTYPE_I32 ? "WRAP_I32(" : "");
    for (const char *at = fp_vector_code(value->how, last->dtype, value->dtype); *at; at++) {
        if (*at != '$')
            fp_text_append(e->out, at, 1);
        else if (*++at == 'n')
            fp_print(e, w->vector == FP_NONE ? "1" : "n");
        else
            fp_print(e, "v%u", value->operands[*at - '0']);
    }
    fp_print(e, value->dtype == FP_DTYPE_I32 ? ")" : "");
}

static void print_definition(const writer *w, const fp_statement *statement)
{
    fp_emitter *e = w->e;
    const fp_loop_value *value = &e->kernel->values.items[statement->value];

    if (value->form == FP_VALUE_INDEX) {
        fp_print_line(e, "INDEX(v%u, v%u[0], %E);", statement->value, value->operands[0],
                      value->extent);
        return;
    }
    fp_print_line(e, "const %s v%u = ", fp_vector_type(value->dtype), statement->value);
    if (statement->kind == FP_LOAD) {
        print_access(w, "load", statement->access);
        fp_print(e, ")");
    } else if (value->form == FP_VALUE_CONSTANT) {
        fp_print(e, "all(%F)", value->number);
    } else if (value->form == FP_VALUE_IOTA) {
        fp_print(e, "counting(");
        print_position(w, value->access.at);
        fp_print(e, ", %E)", fp_step_of(value->access.at, w->vector));
    } else {
        print_map(w, value);
    }
    fp_print(e, ";");
    if (statement->kind == FP_DEFINE && statement->access.at)
        print_store(w, statement->value, statement->access);
}

/* Only a short body gains from it, and only a known length spares the code for the odd steps. */
static unsigned unrolling_of(const fp_emitter *e, const fp_statement *loop)
{
    enum { SHORT_BODY = 20 };
    int64_t length;

    return loop->cost <= SHORT_BODY && fp_as_int(e->kernel->x, loop->loop.extent, &length) ? 4 : 1;
}

/* Whether a reduction is a sum in f32 that may be long enough to drift. */
static bool is_cascaded(const fp_emitter *e, uint32_t id)
{
    enum { SHORT_ROW = 1024, WIDEST_VECTOR = 16 };
    const fp_loop_value *reduction = &e->kernel->values.items[id];
    fp_exprs *x = e->kernel->x;
    fp_expr length = FP_ONE;

    /* A loop that is shorter than a vector still takes a whole step. */
    for (uint32_t i = 0; i < reduction->row->count; i++)
        length =
            fp_mul(x, length, fp_max(x, reduction->row->items[i].extent, FP_SMALL(WIDEST_VECTOR)));
    return (reduction->how == FP_REDUCE_SUM || reduction->how == FP_REDUCE_SQUARES) &&
           reduction->dtype == FP_DTYPE_F32 && !fp_proves_le(x, length, FP_SMALL(SHORT_ROW));
}

/* The next statement of the vector loop, after `at`, that feeds such a sum; or NULL. */
static const fp_statement *next_cascade(const fp_emitter *e, const fp_statement *at)
{
    for (at++; at->kind != FP_CLOSE; at++)
        if (at->kind == FP_FEED_REDUCTION && is_cascaded(e, at->value))
            return at;
    return NULL;
}

static bool feeds_reductions(const fp_statement *at)
{
    while (at->kind != FP_CLOSE && at->kind != FP_FEED_REDUCTION)
        at++;
    return at->kind == FP_FEED_REDUCTION;
}

static void open_vectors(const writer *w, const fp_statement *statement, uint32_t place)
{
    fp_emitter *e = w->e;
    fp_expr extent = statement->loop.extent;
    unsigned unrolling = unrolling_of(e, statement);
    bool by_fours = unrolling > 1 && feeds_reductions(statement),
         in_runs = next_cascade(e, statement);

    if (statement->loop.variable == w->blocked) {
        fp_print_line(e, "EACH_VECTOR(j%u, begin, begin + count, 1, {", place);
        return;
    }
    if (in_runs) {
        fp_print_line(e, "for (int64_t run = 0; run < %E; run += RUN) {", extent);
        e->indent++;
        fp_print_line(e, "const int64_t length = least(RUN, %E - run);\n", extent);
    }
    fp_print_line(e, by_fours ? "EACH_FOUR_VECTORS(j%u, " : "EACH_VECTOR(j%u, ", place);
    fp_print(e, in_runs ? "run, run + length, " : "0, %E, ", extent);
    fp_print(e, by_fours ? "{" : "%u, {", unrolling);
}

static void close_vectors(fp_emitter *e, const fp_statement *opening)
{
    const fp_statement *feed = next_cascade(e, opening);

    fp_print_line(e, "});");
    if (!feed)
        return;
    for (; feed; feed = next_cascade(e, feed))
        fp_print_line(e, "carry(&c%u, &p%u, length);", feed->value, feed->value);
    e->indent--;
    fp_print_line(e, "}");
}

static void open_loop(writer *w, const fp_statement *statement)
{
    fp_emitter *e = w->e;
    fp_loop loop = statement->loop;

    w->enclosing[w->depth].open = w->open;
    w->enclosing[w->depth++].opening = statement;
    if (statement->kind == FP_OPEN_ONCE) {
        fp_print_line(e, "if (starts_anew(&step, %u, %u)) {", w->nest->outer.count,
                      w->nest->steady_loops);
    } else if (statement->kind == FP_OPEN_ROWS && w->blocked != FP_NONE) {
        w->open |= fp_only_variable(FP_ROW_IN_BLOCK) | fp_only_variable(w->blocked);
        fp_print_line(e, "for (int64_t row = 0; row < count; row++) {");
        fp_print_line(e, "    const int64_t ");
        print_variable(w, w->blocked);
        fp_print(e, " = begin + row;\n");
    } else {
        uint32_t place = e->kernel->variables.items[loop.variable].place;

        w->open |= fp_only_variable(loop.variable);
        w->vector = statement->kind == FP_OPEN_VECTORS ? loop.variable : FP_NONE;
        if (statement->kind == FP_OPEN_LOOP)
            fp_print_line(e, "for (int64_t j%u = 0; j%u < %E; j%u++) {", place, place, loop.extent,
                          place);
        else
            open_vectors(w, statement, place);
    }
    e->indent++;
}

static void close_loop(writer *w)
{
    w->e->indent--;
    w->open = w->enclosing[--w->depth].open;
    w->vector = FP_NONE;
    if (w->enclosing[w->depth].opening->kind == FP_OPEN_VECTORS)
        close_vectors(w->e, w->enclosing[w->depth].opening);
    else
        fp_print_line(w->e, "}");
}

static void print_sides(fp_emitter *e, const fp_statement *statement)
{
    fp_expr sides[] = {statement->matrix.rows, statement->matrix.columns};

    for (size_t i = 0; i < FP_COUNT_OF(sides); i++)
        fp_print(e, fp_is_known(sides[i]) ? ", %E" : ", count", sides[i]);
}

/* A call of runtime/matrices.h: each matrix with its pitch, the sides, then what only it takes. */
static void print_matrix_call(const writer *w, const char *name, const fp_statement *statement)
{
    fp_emitter *e = w->e;

    fp_print_line(e, name, statement->value);
    if (statement->access.at) {
        print_address(w, statement->access);
        fp_print(e, statement->source.at ? ", %E, " : ", %E", statement->matrix.pitch);
    }
    if (statement->source.at) {
        print_address(w, statement->source);
        fp_print(e, ", %E", statement->matrix.source_pitch);
    }
    print_sides(e, statement);
    if (statement->kind == FP_LOOK_AHEAD)
        fp_print(e, ", %E", fp_step_of(statement->source.at, statement->loop.variable));
    if (statement->kind == FP_MULTIPLY)
        fp_print(e, ", %B, %E, &ahead%u", statement->right, statement->depth, statement->value);
    if (statement->mask.at && statement->mask.buffer == FP_NONE) {
        fp_print(e, ", count + ");
        print_position(w, statement->mask.at);
    } else if (statement->mask.at) {
        fp_print(e, ", ");
        print_address(w, statement->mask);
        fp_print(e, ", %E", statement->mask_pitch);
    }
    fp_print(e, ");");
}

static const char *multiplier_of(const fp_statement *statement)
{
    if (!statement->mask.at)
        return "multiply(";
    return statement->mask.buffer == FP_NONE ? "multiply_first_columns(" : "multiply_masked(";
}

static void print_reduction(fp_emitter *e, const fp_statement *statement)
{
    uint32_t id = statement->value;
    const fp_loop_value *reduction = &e->kernel->values.items[id];
    const char *name =
        reduction->dtype == FP_DTYPE_F64 ? "f64_sum" : fp_reduction_names[reduction->how];

    if (statement->kind == FP_START_REDUCTION) {
        fp_print_line(e, "%s_so_far p%u = start_%s();", name, id, name);
        if (is_cascaded(e, id))
            fp_print_line(e, "carried c%u = {0};", id);
    } else if (statement->kind == FP_FEED_REDUCTION) {
        fp_print_line(e, "feed_%s(&p%u, v%u, n);", name, id, reduction->operands[0]);
    } else if (is_cascaded(e, id)) {
        fp_print_line(e, "const f32v v%u = finish_carried(&c%u, &p%u);", id, id, id);
    } else {
        fp_print_line(e, "const %s v%u = finish_%s(&p%u);", fp_vector_type(reduction->dtype), id,
                      name, id);
    }
}

static void print_statement(writer *w, const fp_statement *statement)
{
    switch (statement->kind) {
    case FP_DEFINE:
    case FP_LOAD:
        print_definition(w, statement);
        break;
    case FP_STORE:
        print_store(w, statement->value, statement->access);
        break;
    case FP_PREFETCH:
        fp_print_line(w->e, "PREFETCH(%B, ", statement->access.buffer);
        print_position(w, statement->access.at);
        fp_print(w->e, ");");
        break;
    case FP_START_REDUCTION:
    case FP_FEED_REDUCTION:
    case FP_FINISH_REDUCTION:
        print_reduction(w->e, statement);
        break;
    case FP_OPEN_LOOP:
    case FP_OPEN_VECTORS:
    case FP_OPEN_ROWS:
    case FP_OPEN_ONCE:
        open_loop(w, statement);
        break;
    case FP_CLOSE:
        close_loop(w);
        break;
    case FP_TRANSPOSE:
        print_matrix_call(w, "transpose(", statement);
        break;
    case FP_CLEAR_MARGIN:
        print_matrix_call(w, "clear_margin(", statement);
        break;
    case FP_LOOK_AHEAD:
        print_matrix_call(w, "ahead%u = look_ahead(", statement);
        break;
    case FP_MULTIPLY:
        print_matrix_call(w, multiplier_of(statement), statement);
        break;
    }
}

void fp_emit_statements(fp_emitter *e, const fp_nest *nest)
{
    writer w = {e, nest, FP_NONE, .vector = FP_NONE};

    for (uint32_t i = 0; i < nest->outer.count; i++) {
        fp_loop loop = nest->outer.items[i];

        if (fp_is_blocked(nest, i)) {
            w.blocked = loop.variable;
            fp_print_line(e,
                          "const int64_t begin = step.at[%u] * %u, count = least(%u, %E - begin);",
                          i, nest->block, nest->block, loop.extent);
            continue;
        }
        w.open |= fp_only_variable(loop.variable);
        fp_print_line(e, "const int64_t ");
        print_variable(&w, loop.variable);
        fp_print(e, " = step.at[%u];", i);
    }
    if (nest->outer.count > 0)
        fp_print_line(e, "");
    for (uint32_t i = 0; i < nest->body.count; i++)
        print_statement(&w, &nest->body.items[i]);
}

void fp_emit_within_loops(fp_emitter *e, fp_statements statements, uint32_t vector)
{
    writer w = {e, NULL, FP_NONE, ~(fp_variables)0, vector};

    for (uint32_t i = 0; i < statements.count; i++) {
        const fp_statement *statement = &statements.items[i];

        if (statement->kind == FP_STORE)
            print_store(&w, statement->value, statement->access);
        else
            print_definition(&w, statement);
    }
}
