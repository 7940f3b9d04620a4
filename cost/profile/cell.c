#include "cost/profile/cell.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/quote.h"

/* Most devices do some ten FLOPs in the time that they move a byte. */
enum { FLOPS_PER_BYTE = 10 };

/* A fusion that has an op shares that op's cells, so that a fused model costs what its plan did. */
static void name_kind(const fp_workload *work, char kind[FP_CELL_KIND_SIZE])
{
    bool is_product = work->work_class == FP_WORK_MATMUL || work->work_class == FP_WORK_CONV;
    fp_op op = work->op == FP_OP_FUSED_LINEAR ? FP_OP_MATMUL : work->op;
    const char *several = work->work_class == FP_WORK_CONV ? "+grouped" : "+batched";
    bool stretches = work->broadcast || (work->run > 0 && op != FP_OP_TRANSPOSE);

    if (work->operations) {
        (void)snprintf(kind, FP_CELL_KIND_SIZE, FP_GENERATED_PREFIX "%s",
                       fp_is_generated_sweep(work) ? "sweep"
                                                   : fp_work_class_name(work->work_class));
        return;
    }
    (void)snprintf(kind, FP_CELL_KIND_SIZE, "%.32s%s%s%s%s%s",
                   op == FP_OP_OPAQUE ? work->kind : fp_ops[op].name,
                   is_product && work->batch > 1 ? several : "",
                   is_product && work->bias ? "+bias" : "",
                   is_product && work->activation ? "+activation" : "",
                   stretches ? "+broadcast" : "", work->strided ? "+strided" : "");
    for (; *kind; kind++)
        *kind = fp_lower_case(*kind);
}

static double per_element(const fp_workload *work, double elements)
{
    return elements > 0 ? (double)work->flops / elements : 0;
}

/* The last size is the FLOPs for each element, beyond those of a product. It tells a ReLU epilogue
 * from a GELU, and a long group from a short one. */
static void list_sizes(const fp_workload *work, double sizes[FP_CELL_AXES])
{
    double in = (double)work->input_elements, out = (double)work->output_elements;
    double m = (double)work->m, n = (double)work->n, k = (double)work->k;
    double extra = per_element(work, fmax(in, out)), epilogue = per_element(work, out) - 2 * k;
    const double by_class[FP_WORK_CLASS_COUNT][FP_CELL_AXES] = {
        [FP_WORK_MAP] = {in, out, (double)work->run, 0, extra},
        [FP_WORK_REDUCE] = {in, (double)work->row_length, 0, 0, extra},
        [FP_WORK_ROWS] = {in, (double)work->row_length, 0, 0, extra},
        [FP_WORK_MATMUL] = {out, m, k, 0, epilogue},
        [FP_WORK_CONV] = {out, m, k, n, epilogue},
        [FP_WORK_ATTENTION] = {(double)work->batch * m * n, n, k, m, 0},
    };
    const double of_sweep[FP_CELL_AXES] = {(double)work->bytes_moved, 0, 0, 0,
                                           16 * (double)work->operations /
                                               fmax((double)work->bytes_moved, 1)};

    memcpy(sizes, fp_is_generated_sweep(work) ? of_sweep : by_class[work->work_class],
           sizeof of_sweep);
}

fp_cell fp_cell_of(const fp_workload *work)
{
    fp_cell cell = {
        .key.dtype = (uint8_t)work->dtype,
        .flops = log2((double)work->flops + 1),
        .bytes = log2((double)work->bytes_moved + 1),
    };
    double sizes[FP_CELL_AXES];

    name_kind(work, cell.key.kind);
    list_sizes(work, sizes);
    for (int axis = 0; axis < FP_CELL_AXES; axis++) {
        if (sizes[axis] < 1)
            continue;
        cell.key.size_class[axis] = (uint8_t)(ilogb(sizes[axis]) + 1);
        cell.position[axis] = log2(sizes[axis]);
    }
    return cell;
}

double fp_effort(const fp_workload *work)
{
    return 1 + (double)work->flops + FLOPS_PER_BYTE * (double)work->bytes_moved;
}
