/* One run of inference over a model: the state that the driver and the rules for bodies share. */
#ifndef FP_IR_SHAPE_WALK_H
#define FP_IR_SHAPE_WALK_H

#include "ir/shape/rule.h"

enum { FP_SHOWN_FINDINGS = 3 };

/* Warnings wait here, since a later pass may withdraw them. */
typedef struct {
    uint32_t count;
    const char *first[FP_SHOWN_FINDINGS];
} fp_finding_list;

typedef struct {
    fp_finding_list misfits, stale_hints, high_ranks;
} fp_findings;

typedef struct {
    const fp_graph *graph; /* that last had a tensor of this size, or NULL */
    fp_expr simplified;
} fp_finished_size;

struct fp_walk {
    fp_arena scratch;
    bool is_proving;  /* it takes nothing for granted */
    bool has_assumed; /* so proving would give other types */
    bool returns_sizes;
    bool may_learn;
    bool is_repeat; /* the model, or one that it was forked from, has been inferred before */
    bool learned;   /* a fact, so earlier types may be out of date */
    fp_findings findings;
    const fp_type *shapeless[FP_DTYPE_COUNT]; /* made on first use */

    /* What fp_note_size was told: expressions in a graph, and the lowest value of each. */
    fp_pool bounded;
    FP_VEC(fp_expr) lowest;
    FP_VEC(fp_expr) doubted; /* in the main graph, these might be negative for all that was known */
    FP_VEC(fp_finished_size) finished; /* by expression */

    /* Tensors whose name an earlier one has, by address, and which holder of it each one is. */
    bool names_counted;
    fp_pool namesakes;
    fp_id_vec ordinals;

    /* The bodies, by address, that may not run and would prove something if they did. */
    fp_pool have_facts;
    uint32_t refined_bodies;

    /* Loop-carried inputs of bodies, by address, and what is known to hold on every trip. */
    fp_pool carried;
    FP_VEC(const fp_type *) invariants;
};

static inline fp_tensor *fp_result(const fp_site *s, uint32_t slot)
{
    return (fp_tensor *)fp_output(s->graph, s->node, slot);
}

/* ---- infer.c --------------------------------------------------------------------------------- */

/* Infers a body of the node, whose inputs the caller has set. */
void fp_infer_body(fp_site *s, fp_graph *body, bool certain);
/* Gives `to` everything that is known of `from`, which may be NULL. */
void fp_pass_on(fp_tensor *to, const fp_tensor *from);

/* ---- control.c ------------------------------------------------------------------------------- */

/* NULL, and a misfit, when the node lacks it. */
fp_graph *fp_body(fp_site *s, uint32_t index);
/* NULL when the body has no such input or output. */
fp_tensor *fp_body_input(const fp_graph *body, uint32_t index);
const fp_tensor *fp_body_output(const fp_graph *body, uint32_t index);
/* Makes a body's input data of that type. Where that is not known, its annotation stands in. */
void fp_feed(fp_site *s, fp_tensor *input, const fp_type *type);

/* ---- rule.c ---------------------------------------------------------------------------------- */

/* With the facts substituted, and interned. */
const fp_type *fp_settle(const fp_site *s, const fp_type *type);
void fp_add_finding(fp_site *s, fp_finding_list *list, const char *format, ...) FP_PRINTF(3);

/* ---- dims.c ---------------------------------------------------------------------------------- */

/* Simplifies a size that a result has, and notes that it is not negative. */
fp_expr fp_finish_size(fp_site *s, fp_expr size);
/* Whether a later node showed what an earlier one had to doubt. */
bool fp_doubt_was_lifted(const fp_site *s);

/* ---- symbols.c ------------------------------------------------------------------------------- */

/* The symbol <tensor>_<suffix>, with the facts substituted. */
fp_expr fp_tensor_symbol(fp_site *s, const fp_tensor *tensor, const char *suffix);
/* Gives each unknown size of a tensor of known rank a symbol. */
void fp_name_sizes(fp_site *s, fp_tensor *tensor, fp_symbol_origin origin);

/* ---- hints.c --------------------------------------------------------------------------------- */

/* What may be used of a tensor's declared type: while proving, only what a runtime checks. */
const fp_type *fp_hint_of(fp_site *s, const fp_tensor *tensor);
/* Fills what is unknown of a result from its declared type, unless that is stale. */
void fp_apply_hint(fp_site *s, fp_tensor *tensor);

/* ---- inputs.c -------------------------------------------------------------------------------- */

/* Gives the main graph's inputs their types. */
void fp_start_from_inputs(fp_site *s);

/* ---- stage.c --------------------------------------------------------------------------------- */

void fp_set_stages(const fp_site *s);

#endif
