#include "fusion/select/trail.h"

/* NULL unless the trail is a cell. */
static fp_trail_cell *cell_of(const fp_trails *trails, uint32_t trail)
{
    uint32_t first = trails->index->offer_count;

    return trail >= first && trail != FP_NONE ? &trails->cells.items[trail - first] : NULL;
}

static void retain(fp_trails *trails, uint32_t trail)
{
    fp_trail_cell *cell = cell_of(trails, trail);

    if (cell)
        cell->references++;
}

/* A free cell keeps its parts until it is reused, so dropping a long trail takes one step. */
void fp_trail_drop(fp_trails *trails, uint32_t trail)
{
    fp_trail_cell *cell = cell_of(trails, trail);

    if (cell && --cell->references == 0) {
        cell->references = trails->free;
        trails->free = trail;
    }
}

fp_status fp_trail_join(fp_trails *trails, uint32_t a, uint32_t b, uint32_t *joined)
{
    fp_trail_cell fresh = {{a, b}, .references = 1};

    retain(trails, a);
    retain(trails, b);
    if (a == FP_NONE || b == FP_NONE) {
        *joined = a == FP_NONE ? b : a;
        return FP_OK;
    }
    if (trails->free == FP_NONE) {
        *joined = trails->index->offer_count + trails->cells.count;
        return *joined == FP_NONE ? FP_ERR_LIMIT : FP_PUSH(trails->arena, &trails->cells, fresh);
    }

    fp_trail_cell *reused = &trails->cells.items[trails->free - trails->index->offer_count];

    *joined = trails->free;
    trails->free = reused->references;
    fp_trail_drop(trails, reused->parts[0]);
    fp_trail_drop(trails, reused->parts[1]);
    *reused = fresh;
    return FP_OK;
}

fp_status fp_trail_pick(fp_trails *trails, uint32_t trail, uint32_t *picks)
{
    fp_id_vec *pending = &trails->pending;

    while (trail != FP_NONE) {
        const fp_trail_cell *cell = cell_of(trails, trail);

        if (cell) {
            FP_TRY(FP_PUSH(trails->arena, pending, cell->parts[0]));
            trail = cell->parts[1];
        } else {
            picks[trails->index->offers[trail].members[0]] = trail;
            trail = pending->count ? pending->items[--pending->count] : FP_NONE;
        }
    }
    return FP_OK;
}
