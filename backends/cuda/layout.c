#include "backends/cuda/layout.h"

#include <string.h>

enum {
    WARP = 32,
    USUAL_BLOCK = 256,
    LARGEST_BLOCK = 512, /* leaves a thread 128 registers */
    /* Threads that keep the memory of a large GPU busy. The same for every device, so that all
     * of them sum in one order. */
    ENOUGH_THREADS = 1 << 17,
    HELD_ELEMENTS = 64, /* that a thread keeps from one sweep to the next */
    MOST_HELD_STEPS = 4,
    SPLIT_FROM_STEPS = 32, /* fewer take less time than the launches that a split adds */
    STEPS_OF_A_SLICE = 8,
    LONGEST_SUM = 1024, /* of one thread's; a longer one would lose digits */
    MOST_SLICES = 1024,
    ENOUGH_BLOCKS = 256,    /* about two for each unit of a large GPU */
    LAUNCH_BYTES = 4 << 20, /* that such a GPU streams in the time of a launch */
    SPLIT_FROM_TURNS = 4,   /* of an attention's block over its keys */
    TILE_ELEMENTS = 4096,
    TILE_SIDE = 64,
    WORKSPACE_ALIGNMENT = 256,
};

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t most(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t pieces(int64_t whole, int64_t piece)
{
    return whole <= 0 ? 0 : (whole - 1) / piece + 1;
}

/* The first power of two from `low` on that reaches `wanted`, but at most `high`. */
static uint16_t power_of_two(int64_t wanted, int64_t low, int64_t high)
{
    while (low < wanted && low < high)
        low *= 2;
    return (uint16_t)low;
}

static uint64_t padded(uint64_t bytes)
{
    return (bytes + WORKSPACE_ALIGNMENT - 1) / WORKSPACE_ALIGNMENT * WORKSPACE_ALIGNMENT;
}

uint64_t fp_workspace_offset(const fp_cuda_recipe *recipe, const int64_t *sizes, uint32_t buffer)
{
    uint64_t offset = 0;

    for (uint32_t id = recipe->given_buffers; id < buffer; id++)
        offset += padded((uint64_t)sizes[recipe->buffers.items[id].span] *
                         recipe->buffers.items[id].element_bytes);
    return offset;
}

static uint16_t choose_lanes(const fp_cuda_recipe *recipe, uint32_t nest, const int64_t *sizes)
{
    uint16_t lanes = (uint16_t)recipe->nests.items[nest].most_lanes;

    for (uint32_t i = 0; i < recipe->runs.count; i++)
        while (recipe->runs.items[i].nest == nest && sizes[recipe->runs.items[i].size] % lanes != 0)
            lanes /= 2;
    return lanes;
}

/* `nests` has a bit for each that moves so many lanes. */
static uint64_t aligned_buffers(const fp_cuda_recipe *recipe, uint64_t nests, int64_t lanes,
                                const int64_t *sizes, const int64_t *addresses)
{
    uint64_t moved = 0, unaligned = 0;

    for (uint32_t i = 0; i < recipe->alignments.count; i++) {
        const fp_alignment *need = &recipe->alignments.items[i];
        int64_t bytes = recipe->buffers.items[need->buffer].element_bytes;
        int64_t piece = least(lanes * bytes, 16);
        int64_t address =
            addresses && need->buffer < recipe->given_buffers ? addresses[need->buffer] : 0;

        if (!(nests >> need->nest & 1))
            continue;
        moved |= 1ULL << need->buffer;
        if (address % piece != 0 || sizes[need->size] % (piece / bytes) != 0)
            unaligned |= 1ULL << need->buffer;
    }
    return moved & ~unaligned;
}

static void lay_out_tile(int64_t width, int64_t height, fp_nest_layout *nest)
{
    nest->team = power_of_two(width, 4, TILE_SIDE);
    nest->steps = power_of_two(height, 4, TILE_ELEMENTS / nest->team);
    nest->team = power_of_two(width, nest->team, TILE_ELEMENTS / nest->steps);
}

/* Returns the number of slices of a row. */
static int64_t lay_out_teams(const fp_nest_outline *outline, int64_t rows, int64_t length,
                             fp_nest_layout *nest)
{
    bool is_columns = outline->kind == FP_SCHEDULE_COLUMNS;
    int64_t teams = most(is_columns ? rows / nest->lanes : rows, 1);
    int64_t chunks = is_columns ? length : length / nest->lanes;
    int64_t held = HELD_ELEMENTS / (most(outline->kept, 1) * nest->lanes);
    int64_t most_steps = least(most(held, 1), MOST_HELD_STEPS);
    int64_t to_fill = least(pieces(ENOUGH_THREADS, teams), chunks);

    if (is_columns) /* A warp reads whole cache lines of a row. */
        nest->team =
            power_of_two(most(to_fill, pieces(chunks, LONGEST_SUM)), 1,
                         USUAL_BLOCK / power_of_two(teams, 1, WARP / most(nest->lanes, 4) * 2));
    else /* Neighbouring threads read neighbouring chunks, so a team is no smaller than it must be.
          */
        nest->team = power_of_two(most(most(to_fill, least(chunks, 4)), pieces(chunks, most_steps)),
                                  1, LARGEST_BLOCK);

    int64_t steps = pieces(chunks, nest->team), threads = most(teams * nest->team, 1);
    int64_t slices = most(
        steps < SPLIT_FROM_STEPS ? 1 : least(ENOUGH_THREADS / threads, steps / STEPS_OF_A_SLICE),
        pieces(steps, LONGEST_SUM));

    nest->steps = steps <= most_steps ? (uint16_t)most(steps, 1) : 0;
    nest->sharing = slices > 1 && outline->reductions > 0 ? FP_ROWS_SPLIT : FP_ROWS_WHOLE;
    return nest->sharing == FP_ROWS_SPLIT ? least(slices, MOST_SLICES) : 1;
}

/* Returns the number of slices of the keys. */
static int64_t lay_out_attention(int64_t rows, int64_t length, int64_t width, fp_nest_layout *nest)
{
    nest->team = power_of_two(width / nest->lanes, 1, WARP);
    nest->steps = (uint16_t)pieces(width / nest->lanes, nest->team);

    int64_t turns = pieces(length, FP_KEYS_AT_ONCE * USUAL_BLOCK / nest->team);
    int64_t slices =
        most(turns < SPLIT_FROM_TURNS ? 1 : least(ENOUGH_BLOCKS / most(rows, 1), turns),
             pieces(turns, LONGEST_SUM));

    nest->sharing = slices > 1 ? FP_ROWS_SPLIT : FP_ROWS_WHOLE;
    return least(most(slices, 1), MOST_SLICES);
}

static bool has_slices(const fp_nest_layout *nest)
{
    return nest->sharing == FP_ROWS_SPLIT || nest->sharing == FP_ROWS_CARRIED;
}

static uint32_t shared_bytes_of(const fp_cuda_recipe *recipe, const fp_nest_outline *outline,
                                const fp_nest_layout *nest, uint32_t block)
{
    if (nest->sharing == FP_ROWS_WALKED)
        return recipe->nests.items[outline->partner].cell_bytes * block * nest->lanes;
    if (outline->kind == FP_SCHEDULE_TILE)
        return outline->cell_bytes * (nest->team * (nest->steps + 2U) + 3);
    if (outline->kind == FP_SCHEDULE_ATTENTION) /* Each thread of each warp joins up to 8 floats. */
        return 8 * (uint32_t)sizeof(float) * nest->team * block / WARP;
    if (outline->kind == FP_SCHEDULE_COLUMNS)
        return outline->cell_bytes * block * nest->lanes;
    return outline->cell_bytes * block / WARP;
}

static int64_t blocks_of(const fp_nest_outline *outline, const fp_nest_layout *nest,
                         const int64_t *sizes, int64_t block)
{
    int64_t rows = sizes[outline->rows], length = sizes[outline->length];

    switch (outline->kind) {
    case FP_SCHEDULE_MAP:
        return pieces(length, block * nest->lanes * nest->steps);
    case FP_SCHEDULE_TILE:
        return (int64_t)((uint64_t)rows * (uint64_t)pieces(sizes[outline->width], nest->team) *
                         (uint64_t)pieces(sizes[outline->height], nest->steps));
    case FP_SCHEDULE_ROWS:
        return nest->sharing == FP_ROWS_WALKED ? 1 : pieces(rows, block / nest->team);
    case FP_SCHEDULE_COLUMNS:
        return pieces(rows / nest->lanes, block / nest->team);
    case FP_SCHEDULE_ATTENTION:
        return rows;
    }
    return 0;
}

/* Of each row. */
static uint64_t partial_bytes(const fp_nest_outline *outline, const int64_t *sizes, uint64_t slices)
{
    if (outline->kind == FP_SCHEDULE_ATTENTION)
        return sizeof(float) * (uint64_t)sizes[outline->height] * slices;
    return sizeof(double) * outline->reductions * (slices + 1);
}

/* Half of what 32 bits hold leaves room for a step past the end. */
static bool needs_wide_indices(const fp_cuda_recipe *recipe, const int64_t *sizes)
{
    int64_t largest = 0;

    for (uint32_t id = 0; id < recipe->buffers.count; id++)
        largest = most(largest, sizes[recipe->buffers.items[id].span]);
    for (uint32_t id = 0; id < recipe->nests.count; id++)
        largest = most(largest, most(sizes[recipe->nests.items[id].rows],
                                     sizes[recipe->nests.items[id].length]));
    return largest > INT32_MAX / 2;
}

static void lay_out_nest(const fp_cuda_recipe *recipe, uint32_t i, const int64_t *sizes,
                         const int64_t *addresses, fp_wave_layout *layout)
{
    const fp_nest_outline *outline = &recipe->nests.items[layout->first_nest + i];
    fp_nest_layout *nest = &layout->variant.nests[i];

    nest->lanes = choose_lanes(recipe, layout->first_nest + i, sizes);
    nest->aligned =
        aligned_buffers(recipe, 1ULL << (layout->first_nest + i), nest->lanes, sizes, addresses);
    layout->grids[i].slices = 1;
    if (outline->kind == FP_SCHEDULE_MAP) { /* A thread has 16 bytes on their way, if it can. */
        nest->steps = (uint16_t)least(outline->most_lanes / nest->lanes, MOST_HELD_STEPS);
    } else if (outline->kind == FP_SCHEDULE_TILE) {
        lay_out_tile(sizes[outline->width], sizes[outline->height], nest);
    } else if (outline->kind == FP_SCHEDULE_ATTENTION) {
        layout->grids[i].slices = lay_out_attention(sizes[outline->rows], sizes[outline->length],
                                                    sizes[outline->width], nest);
    } else {
        layout->grids[i].slices =
            lay_out_teams(outline, sizes[outline->rows], sizes[outline->length], nest);
        layout->variant.block = (uint32_t)most(layout->variant.block, nest->team);
    }
}

/* Has the wave's nest `i` carried by its partner, if the registers hold that and it costs less. */
static void carry_if_cheaper(const fp_cuda_recipe *recipe, uint32_t i, const int64_t *sizes,
                             const int64_t *addresses, fp_wave_layout *layout)
{
    const fp_nest_outline *carried = &recipe->nests.items[layout->first_nest + i];
    fp_nest_outline carrier = recipe->nests.items[carried->partner];
    uint32_t partner = carried->partner - layout->first_nest;
    fp_nest_layout *nests = layout->variant.nests;
    fp_nest_layout walk = {(uint16_t)least(nests[i].lanes, nests[partner].lanes)};
    int64_t rows = sizes[carrier.rows];

    carrier.kept += carried->reductions;
    lay_out_teams(&carrier, rows, sizes[carrier.length], &walk);
    if (walk.steps == 0 || carrier.kept * walk.lanes > HELD_ELEMENTS)
        return;

    int64_t turns = pieces(rows, most(USUAL_BLOCK / walk.team, 1));
    int64_t blocks =
        least(turns, power_of_two(turns / STEPS_OF_A_SLICE, ENOUGH_BLOCKS, MOST_SLICES));
    /* For each column. Partial sums are written, and then read. */
    double spared = (double)rows * carried->common_bytes -
                    2.0 * (double)blocks * carried->reductions * carried->cell_bytes;

    if (spared * (double)sizes[carried->rows] <= (has_slices(&nests[i]) ? 0 : LAUNCH_BYTES))
        return;
    walk.sharing = FP_ROWS_WALKED;
    walk.aligned = aligned_buffers(recipe, 1ULL << carried->partner | 1ULL << carrier.partner,
                                   walk.lanes, sizes, addresses);
    nests[partner] = walk;
    nests[i] = (fp_nest_layout){1, WARP, 0, FP_ROWS_CARRIED};
    layout->grids[i].slices = layout->grids[partner].slices = blocks;
    layout->variant.block = (uint32_t)most(layout->variant.block, walk.team);
}

void fp_lay_out_wave(const fp_cuda_recipe *recipe, uint32_t wave, const int64_t *sizes,
                     const int64_t *addresses, fp_wave_layout *layout)
{
    fp_cuda_variant *variant = &layout->variant;

    memset(layout, 0, sizeof *layout);
    for (uint32_t id = 0; id < recipe->nests.count; id++) {
        layout->first_nest += recipe->nests.items[id].wave < wave;
        layout->nest_count += recipe->nests.items[id].wave == wave;
    }
    layout->phases = 1;
    layout->workspace = fp_workspace_offset(recipe, sizes, recipe->buffers.count);
    variant->block = USUAL_BLOCK;
    variant->shared_bytes = 1;
    variant->is_wide = needs_wide_indices(recipe, sizes);
    for (uint32_t i = 0; i < layout->nest_count; i++)
        lay_out_nest(recipe, i, sizes, addresses, layout);
    for (uint32_t i = 0; i < layout->nest_count; i++)
        if (recipe->nests.items[layout->first_nest + i].common_bytes > 0)
            carry_if_cheaper(recipe, i, sizes, addresses, layout);
    for (uint32_t i = 0; i < layout->nest_count; i++) {
        const fp_nest_outline *outline = &recipe->nests.items[layout->first_nest + i];
        const fp_nest_layout *nest = &variant->nests[i];

        layout->grids[i].blocks = blocks_of(outline, nest, sizes, variant->block);
        variant->shared_bytes = (uint16_t)most(
            variant->shared_bytes, shared_bytes_of(recipe, outline, nest, variant->block));
        if (!has_slices(nest))
            continue;
        layout->phases = (uint32_t)most(layout->phases, outline->phases);
        layout->grids[i].partials = layout->workspace;
        layout->workspace +=
            padded(partial_bytes(outline, sizes, (uint64_t)layout->grids[i].slices) *
                   (uint64_t)sizes[outline->rows]);
    }
}

int64_t fp_blocks_in_phase(const fp_cuda_recipe *recipe, const fp_wave_layout *layout, uint32_t i,
                           uint32_t phase)
{
    const fp_nest_layout *nest = &layout->variant.nests[i];
    uint32_t phases = has_slices(nest) ? recipe->nests.items[layout->first_nest + i].phases : 1;

    if (phase >= phases || (phase == 0 && nest->sharing == FP_ROWS_CARRIED))
        return 0;
    return (int64_t)((uint64_t)layout->grids[i].blocks *
                     (uint64_t)(phase % 2 ? 1 : layout->grids[i].slices));
}
