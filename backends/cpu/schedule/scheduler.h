/* A nest works through rows. It makes one or more sweeps along each: a sweep is one loop that feeds
 * every reduction, and writes every store, whose operands are ready. */
#ifndef FP_BACKENDS_CPU_SCHEDULE_SCHEDULER_H
#define FP_BACKENDS_CPU_SCHEDULE_SCHEDULER_H

#include "backends/cpu/schedule.h"

typedef struct {
    uint32_t visit; /* the last search that reached it */
    /* Its last definition. */
    uint32_t scope;     /* the phase or the sweep that it is valid in */
    uint32_t phase;     /* in which it was made */
    uint32_t statement; /* that made it, in a sweep along `row` */
    const fp_loops *row;
    /* Of a load that is read from a transposed copy, in the nest `staged_in` along `staged_along`.
     */
    fp_access staged;
    uint32_t staged_in, staged_along;
} fp_value_state;

typedef FP_VEC(fp_access) fp_accesses;

typedef struct {
    fp_kernel *kernel;
    fp_cpu_schedule *schedule;
    fp_exprs *x;
    fp_value_state *states; /* by value */
    uint32_t clock;         /* gives searches, nests, phases and sweeps their numbers */

    fp_nest nest;
    uint32_t nest_number, phase, sweep;
    uint32_t tiled; /* the outer variable whose neighbours are transposed, or FP_NONE */
    bool is_once;   /* within FP_OPEN_ONCE, where there is no next row */
    fp_statements before, after; /* the block's rows */

    /* What the last search found. */
    fp_id_vec found;
    fp_accesses accesses; /* the stores' come first */
    uint32_t store_count;
} fp_scheduler;

/* A store, or else the reduction `value`. */
typedef struct {
    const fp_store *store;
    uint32_t value;
} fp_target_of_sweep;

typedef FP_VEC(fp_target_of_sweep) fp_sweep_targets;

/* ---- search.c -------------------------------------------------------------------------------- */

/* The values that one reads: its operands, and the indices in its position. Returns their number.
 */
uint32_t fp_inputs_of(const fp_kernel *kernel, uint32_t value, uint32_t inputs[3 + FP_MAX_LOOPS]);
/* The value that is stored, or fed to the reduction. */
uint32_t fp_operand_of(const fp_scheduler *s, fp_target_of_sweep target);
bool fp_targets_of(fp_scheduler *s, fp_stores stores, fp_sweep_targets *targets);

/* Lists the values that the targets need, and their accesses; within reductions only if `deep`. */
void fp_search(fp_scheduler *s, const fp_sweep_targets *targets, bool deep);
/* A deep search. False after an obstacle. */
bool fp_search_stores(fp_scheduler *s, fp_stores stores);

/* ---- arrange.c: these judge by the accesses of the last search ------------------------------- */

/* Makes one loop of neighbours that step through memory as one. */
void fp_merge_loops(const fp_scheduler *s, fp_loops *loops);
/* Moves the loop that is best done in vectors to the end. Returns how good it is. */
int fp_choose_vector_loop(const fp_scheduler *s, fp_loops *loops);
/* Whether a vector along that variable is one load: of neighbours, or of one element. */
bool fp_is_contiguous(const fp_scheduler *s, const fp_affine *at, uint32_t variable);
/* Whether an access that jumps along `variable` has neighbours along `tiled`. */
bool fp_suits_tile(const fp_scheduler *s, fp_access access, uint32_t variable, uint32_t tiled);

/* ---- sweep.c --------------------------------------------------------------------------------- */

enum { FP_TILE_ROWS = 16 };

void fp_add_statement(fp_scheduler *s, fp_statements *to, fp_statement statement);
void fp_add_statements(fp_scheduler *s, fp_statements *to, fp_statements more);
void fp_add_to_nest(fp_scheduler *s, fp_statement statement);
/* Appends the sweeps that write these stores. Each runs along its own inner loops, or along `row`.
 * Returns their work. */
fp_expr fp_schedule_phase(fp_scheduler *s, fp_stores stores, const fp_loops *row);

/* ---- nests.c --------------------------------------------------------------------------------- */

/* Makes that outer loop the last, to be done in blocks. */
void fp_block_on(fp_scheduler *s, uint32_t variable, uint32_t block);
/* A phase for each row of the block. */
fp_expr fp_schedule_block_rows(fp_scheduler *s, fp_stores stores, const fp_loops *row);

/* ---- masks.c --------------------------------------------------------------------------------- */

/* Gives an fp_statement's `mask`, or no access. `stores` are all that read the matmul's result. */
fp_access fp_find_mask(fp_scheduler *s, fp_stores stores, const fp_block_matmul *matmul);

/* ---- matmuls.c ------------------------------------------------------------------------------ */

/* Of a load from a tensor of f32, at no gathered position. */
bool fp_is_plain(const fp_kernel *k, fp_access access);
/* Appends those that the stores need, each after those that it needs. */
void fp_find_matmuls(fp_scheduler *s, fp_stores stores, fp_id_vec *matmuls);
void fp_schedule_matmuls(fp_scheduler *s, fp_stores stores, fp_ids matmuls);

/* ---- prefetch.c ------------------------------------------------------------------------------ */

/* To the sweeps of one phase, which start at that statement of the nest. */
void fp_add_prefetches(fp_scheduler *s, uint32_t first);
/* To an elementwise nest with that vector variable, if it reads a tensor that the graph changes. */
void fp_prefetch_updated(fp_scheduler *s, uint32_t along);

#endif
