/* Transposes and products of blocks that fit the cache. A pitch is the distance between rows. */

#define LOW_PARTS(distance, lane) ((lane) & (distance) ? LANES + (lane) - (distance) : (lane))
#define HIGH_PARTS(distance, lane) ((lane) & (distance) ? LANES + (lane) : (lane) + (distance))

/* Swaps the off-diagonal quarters of every square of twice that side. */
#define SWAP_QUARTERS(rows, distance)                                                              \
    PRAGMA(GCC unroll 16)                                                                          \
    for (int i = 0; i < LANES; i++) {                                                              \
        f32v upper = rows[i], lower = rows[i | (distance)];                                        \
        if (!(i & (distance))) {                                                                   \
            rows[i] = SHUFFLE(upper, lower, EACH_LANE(LOW_PARTS, distance));                       \
            rows[i | (distance)] = SHUFFLE(upper, lower, EACH_LANE(HIGH_PARTS, distance));         \
        }                                                                                          \
    }

INLINE void transpose_square(float *to, int64_t to_pitch, const float *from, int64_t from_pitch)
{
    f32v rows[LANES];

#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++)
        rows[i] = *(const unaligned *)(from + i * from_pitch);
    EACH_DISTANCE(SWAP_QUARTERS, rows)
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++)
        *(unaligned *)(to + i * to_pitch) = rows[i];
}

/* `rows` and `columns` are those of the source. */
SELDOM void transpose(float *restrict to, int64_t to_pitch, const float *restrict from,
                      int64_t from_pitch, int64_t rows, int64_t columns)
{
    if (rows < LANES || columns < LANES) {
        for (int64_t row = 0; row < rows; row++)
            for (int64_t column = 0; column < columns; column++)
                to[column * to_pitch + row] = from[row * from_pitch + column];
        return;
    }

    /* The short side goes innermost, so that each cache line is finished while it is at hand. */
    int by_rows = rows >= columns;
    int64_t length = by_rows ? rows : columns, breadth = by_rows ? columns : rows;

    for (int64_t along = 0; along < length; along += LANES) {
        for (int64_t across = 0; across < breadth; across += LANES) {
            /* The last square overlaps the one before it. */
            int64_t row = least(by_rows ? along : across, rows - LANES);
            int64_t column = least(by_rows ? across : along, columns - LANES);

            transpose_square(to + column * to_pitch + row, to_pitch,
                             from + row * from_pitch + column, from_pitch);
        }
    }
}

/* A product works on panels two vectors wide, with as many rows as the registers hold. */
enum { PANEL = 2 * LANES };
#if defined(FOR_AVX512) || defined(__aarch64__)
enum { PANEL_ROWS = 8 };
#else
enum { PANEL_ROWS = 6 };
#endif

/* The last panel is multiplied whole, and stray bits there could be slow subnormals. */
SELDOM void clear_margin(float *matrix, int64_t pitch, int64_t rows, int64_t columns)
{
    size_t margin = (size_t)(blocks_of(columns, PANEL) * PANEL - columns);

    for (int64_t row = 0; margin > 0 && row < rows; row++)
        memset(matrix + row * pitch + columns, 0, margin * sizeof *matrix);
}

/* A matrix that is fetched into the cache line by line, in bytes. Zero has nothing left. */
typedef struct {
    uintptr_t row, pitch;
    int64_t rows, length, done;
} lookahead;

/* The matrix starts `later` elements after `now`, maybe past the end of its tensor. */
INLINE lookahead look_ahead(const float *now, int64_t pitch, int64_t rows, int64_t columns,
                            int64_t later)
{
    return (lookahead){(uintptr_t)now + (uintptr_t)later * sizeof *now,
                       (uintptr_t)pitch * sizeof *now, rows, columns * (int64_t)sizeof *now, 0};
}

INLINE void fetch_lines(lookahead *ahead, int64_t count)
{
    for (; count > 0 && ahead->rows > 0; count--) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the end. */
        __builtin_prefetch((const void *)(ahead->row + (uintptr_t)ahead->done), 0, 2);
        ahead->done += 64;
        if (ahead->done >= ahead->length)
            *ahead = (lookahead){ahead->row + ahead->pitch, ahead->pitch, ahead->rows - 1,
                                 ahead->length, 0};
    }
}

/* Adds steps `first` to `end` of the depth, for `rows` rows and one panel. They are summed apart
 * from the earlier ones, so that a deep product drifts no more than a blocked BLAS's. */
INLINE void multiply_panel(float *result, const float *left, int64_t left_pitch, const float *right,
                           int64_t pitch, int64_t first, int64_t end, int rows, lookahead *ahead)
{
    f32v sums[PANEL_ROWS][2];

    /* At this rate a hundred rows fetch as much as they are multiplied by. */
    fetch_lines(ahead, (end - first) * rows * PANEL / (16 * 96));
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++)
        sums[i][0] = sums[i][1] = all(0);
#pragma GCC unroll 2
    for (int64_t k = first; k < end; k++) {
        const f32v *across = (const f32v *)(right + k * pitch);
        f32v near = across[0], far = across[1];

#pragma GCC unroll 8
        for (int i = 0; i < rows; i++) {
            f32v factor = all(left[i * left_pitch + k]);

            sums[i][0] = multiply_add(factor, near, sums[i][0]);
            sums[i][1] = multiply_add(factor, far, sums[i][1]);
        }
    }
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++) {
        f32v *so_far = (f32v *)(result + i * pitch);

        so_far[0] = first ? so_far[0] + sums[i][0] : sums[i][0];
        so_far[1] = first ? so_far[1] + sums[i][1] : sums[i][1];
    }
}

/* Leaves out the last steps while they only multiply finite numbers by 0. Under a causal mask that
 * is half of attention's second product. */
INLINE int64_t needed_depth(const float *left, int64_t left_pitch, const float *right,
                            int64_t pitch, int64_t rows, int64_t depth, int64_t columns)
{
    for (int64_t start; depth > 0; depth = start) {
        mask counts = {0};

        start = (depth - 1) / LANES * LANES;

        int n = (int)(depth - start);

        for (int64_t row = 0; row < rows; row++)
            counts |= load_f32(left + row * left_pitch + start, 1, n) != 0.0F;
        if (any_lane(counts & first_lanes(n)))
            break;
        counts = (mask){0};
        for (int64_t k = start; k < depth; k++)
            for (int64_t column = 0; column < columns; column += LANES)
                counts |= ~(magnitude(*(const f32v *)(right + k * pitch + column)) < INFINITY);
        if (any_lane(counts))
            break;
    }
    return depth;
}

/* `result` and `right` are scratch, and share their pitch. */
SELDOM void multiply(float *restrict result, int64_t pitch, const float *restrict left,
                     int64_t left_pitch, int64_t rows, int64_t columns, const float *restrict right,
                     int64_t depth, lookahead *restrict ahead)
{
    /* So much of a panel stays in the L1 cache while the rows pass over it. */
    enum { SLICE = 2048 / PANEL };
    int64_t first = 0;

    depth = needed_depth(left, left_pitch, right, pitch, rows, depth, columns);
    do {
        int64_t end = depth - first < SLICE * 3 / 2 ? depth : first + SLICE;

        for (int64_t column = 0; column < columns; column += PANEL) {
            int64_t row = 0;

#define MULTIPLY_ROWS(count, spared)                                                               \
    for (; row + (count) <= rows - (spared); row += (count))                                       \
        multiply_panel(result + row * pitch + column, left + row * left_pitch, left_pitch,         \
                       right + column, pitch, first, end, count, ahead);

            /* Eight rows left go better as two fours than as six and two. */
            MULTIPLY_ROWS(PANEL_ROWS, PANEL_ROWS == 6 && rows % 6 == 2 ? 6 : 0)
            MULTIPLY_ROWS(4, 0)
            MULTIPLY_ROWS(1, 0)
        }
        first = end;
    } while (first < depth);
}

/* ---- Products under a mask ------------------------------------------------------------------- */

/* The panels after the first `wanted` columns become 0. */
SELDOM void multiply_first_columns(float *restrict result, int64_t pitch,
                                   const float *restrict left, int64_t left_pitch, int64_t rows,
                                   int64_t columns, const float *restrict right, int64_t depth,
                                   lookahead *restrict ahead, int64_t wanted)
{
    const int64_t end = blocks_of(columns, PANEL) * PANEL;

    wanted = least(end, blocks_of(most(0, wanted), PANEL) * PANEL);
    multiply(result, pitch, left, left_pitch, rows, least(wanted, columns), right, depth, ahead);
    for (int64_t row = 0; wanted < end && row < rows; row++)
        memset(result + row * pitch + wanted, 0, (size_t)(end - wanted) * sizeof *result);
}

/* Whether its norm is below 2^32, as it is not with a NaN. */
INLINE int is_moderate(const float *matrix, int64_t pitch, int64_t rows, int64_t columns)
{
    partial squares = start_squares();

    for (int64_t row = 0; row < rows; row++)
        EACH_FOUR_VECTORS(at, 0, columns,
                          feed_squares(&squares, load_f32(matrix + row * pitch + at, 1, n), n););
    return finish_squares(&squares)[0] < 0x1p64F;
}

INLINE int hides(const float *addends, int64_t from, int64_t to)
{
    mask shown = {0};

    EACH_VECTOR(at, from, to, 1,
                shown |= ~(load_f32(addends + at, 1, n) <= -__FLT_MAX__) & first_lanes(n););
    return !any_lane(shown);
}

/* For a product that is scaled by at most 2^10, and then gets `addends`. Neither -Inf nor the
 * lowest float is changed by adding less than 2^103. So where the addends are those, and the
 * factors are too small for such a product, 0 does as well. */
SELDOM void multiply_masked(float *restrict result, int64_t pitch, const float *restrict left,
                            int64_t left_pitch, int64_t rows, int64_t columns,
                            const float *restrict right, int64_t depth, lookahead *restrict ahead,
                            const float *addends, int64_t addend_pitch)
{
    enum { MOST_DEPTH = 1 << 20 };
    int64_t wanted = depth > MOST_DEPTH ? columns : 0;

    /* Under a causal mask the last row shows the most. */
    for (int64_t row = rows - 1; row >= 0 && wanted < columns; row--) {
        const float *own = addends + row * addend_pitch;

        if (hides(own, wanted, columns))
            continue;
        for (wanted = columns; hides(own, (wanted - 1) / PANEL * PANEL, wanted);)
            wanted = (wanted - 1) / PANEL * PANEL;
    }
    if (wanted < columns && !(is_moderate(left, left_pitch, rows, depth) &&
                              is_moderate(right + wanted, pitch, depth, columns - wanted)))
        wanted = columns;
    multiply_first_columns(result, pitch, left, left_pitch, rows, columns, right, depth, ahead,
                           wanted);
}
