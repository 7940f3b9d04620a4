/* Matmuls that read their right operand once, where it lies: a line at a time, which is a row of it
 * or a column. The left operand and the result are dense.
 *
 * A core reads memory fastest along a few long streams, which it fetches ahead by itself. So the
 * lines that are worked on together lie far apart, and each is followed by the one after it. */

typedef struct streamed streamed;

/* Works out the columns from `first` to `end` of one matmul. */
typedef int column_function(const streamed *m, int64_t first, int64_t end);

struct streamed {
    column_function *multiply;
    void *result;
    const void *left, *right;
    int64_t rows, depth, width;
    int64_t pitch; /* from line to line */
    int has_rows;  /* of f32, as its lines */
    float factor;  /* of each element on the right */
    /* The first lines of each matrix are yet to be copied to `right`, from here. */
    const float *past;
    int64_t past_lines;
    /* Of quantised.h. */
    const float *scales;
    const uint8_t *zeros, *left_zero; /* NULL for the usual ones */
    int in_bytes, is_unsigned, zeros_by_column;
    int first_part, end_part; /* of the lines, where those are rows: the PARTS that are summed */
    /* The loops over a stack of matmuls, and their steps on the right. */
    int loops;
    int64_t extents[MOST_LOOPS], steps[MOST_LOOPS];
};

enum {
    STRIP = 64, /* threads share the columns in runs of this many */
    TILE = 4,   /* a tile's columns, or vectors of them */
    STREAMS = 8,
    PARTS = 8,
    TILE_ROWS = PANEL_ROWS / 2,
    MANY_ROWS = 24, /* these pay for a copy of the right operand */
};

#define UNROLLED PRAGMA(GCC unroll 4)

/* Runs the body for each tile of rows, with a constant `height`. */
#define EACH_TILE(row, rows, ...)                                                                  \
    for (int64_t row = 0; row < (rows); row += TILE_ROWS) {                                        \
        TILE_OF(TILE_ROWS, (rows)-row >= TILE_ROWS, __VA_ARGS__)                                   \
        TILE_OF(3, TILE_ROWS > 3 && (rows)-row == 3, __VA_ARGS__)                                  \
        TILE_OF(2, (rows)-row == 2, __VA_ARGS__)                                                   \
        TILE_OF(1, (rows)-row == 1, __VA_ARGS__)                                                   \
    }
#define TILE_OF(count, condition, ...)                                                             \
    if (condition) {                                                                               \
        const int height = count;                                                                  \
        __VA_ARGS__;                                                                               \
    }

/* ---- A growing cache ------------------------------------------------------------------------- */

/* Past the caches, where that is possible: a plain store would first read what it overwrites. */
INLINE void store_for_later(float *to, f32v value)
{
#if defined(FOR_AVX512)
    _mm512_stream_ps(to, value);
#elif defined(FOR_AVX2)
    _mm256_stream_ps(to, value);
#else
    *(f32v *)to = value;
#endif
}

INLINE void finish_stores(void)
{
#if defined(FEATURES)
    _mm_sfence();
#endif
}

/* Where to read a line. For the first tile of rows, one of the past has that part copied. */
INLINE const float *take_line(const streamed *m, int64_t line, int64_t row, int64_t first,
                              int64_t count)
{
    float *present = (float *)m->right + line * m->pitch + first;

    if (line >= m->past_lines)
        return present;

    const float *past = m->past + line * m->pitch + first;

    for (int64_t at = 0; row == 0 && at < count; at += LANES)
        store_for_later(present + at, *(const unaligned *)(past + at));
    return past;
}

/* ---- Many rows ------------------------------------------------------------------------------- */

/* Writes those columns of the right operand by rows. It may write up to a PANEL more rows.
 * Returns where the next strip lies. */
typedef lookahead strip_function(const streamed *m, int64_t first, int64_t columns, float *to);

enum { STRIP_PITCH = STRIP + 16 };

SELDOM int multiply_in_blocks(const streamed *m, int64_t first, int64_t end, strip_function *copy)
{
    SCRATCH(strip, (m->depth + PANEL) * STRIP_PITCH);
    SCRATCH(block, MANY_ROWS * STRIP_PITCH);

    for (int64_t column = first; column < end; column += STRIP) {
        int64_t columns = least(STRIP, end - column);
        lookahead next = copy(m, column, columns, strip);

        clear_margin(strip, STRIP_PITCH, m->depth, columns);
        for (int64_t k = 0; m->factor != 1 && k < m->depth; k++)
            for (int64_t at = 0; at < columns; at += LANES)
                *(f32v *)(strip + k * STRIP_PITCH + at) *= m->factor;
        for (int64_t row = 0; row < m->rows; row += MANY_ROWS) {
            int64_t rows = least(MANY_ROWS, m->rows - row);

            multiply(block, STRIP_PITCH, (const float *)m->left + row * m->depth, m->depth, rows,
                     columns, strip, m->depth, &next);
            for (int64_t i = 0; i < rows; i++)
                memcpy((float *)m->result + (row + i) * m->width + column, block + i * STRIP_PITCH,
                       (size_t)columns * sizeof *block);
        }
    }
    return DONE;
}

/* ---- By columns: a linear layer's weights, or keys ------------------------------------------- */

#define PAIR_UP(a, b, distance)                                                                    \
    (SHUFFLE(a, b, EACH_LANE(LOW_PARTS, distance)) + SHUFFLE(a, b, EACH_LANE(HIGH_PARTS, distance)))
#define ADD_FOURS(unused, distance)                                                                \
    if ((distance) >= TILE)                                                                        \
        totals += SHUFFLE(totals, totals, EACH_LANE(ACROSS, distance));

typedef struct {
    int64_t at[TILE];
} tile_columns;

/* Runs the body for each tile of the columns. The last ones may repeat a column. */
#define EACH_COLUMNS(columns, first, end, ...)                                                     \
    for (int64_t taken = 0, apart = blocks_of((end) - (first), TILE); taken < apart; taken++) {    \
        tile_columns columns;                                                                      \
        UNROLLED                                                                                   \
        for (int j = 0; j < TILE; j++)                                                             \
            columns.at[j] = least((first) + j * apart + taken, (end)-1);                           \
        __VA_ARGS__                                                                                \
    }

/* Each sum of a tile is spread over the lanes of a vector. */
INLINE void store_sums(const streamed *m, int64_t row, tile_columns columns, int height,
                       f32v sums[][TILE])
{
    UNROLLED
    for (int i = 0; i < height; i++) {
        f32v near = PAIR_UP(sums[i][0], sums[i][1], 1), far = PAIR_UP(sums[i][2], sums[i][3], 1);
        f32v totals = PAIR_UP(near, far, 2);

        EACH_DISTANCE(ADD_FOURS, 0)
        UNROLLED
        for (int j = 0; j < TILE; j++)
            ((float *)m->result)[(row + i) * m->width + columns.at[j]] = totals[j];
    }
}

INLINE void dot_tile(const streamed *m, int64_t row, tile_columns columns, int height)
{
    const float *left = (const float *)m->left + row * m->depth;
    f32v sums[TILE_ROWS][TILE] = {0};
    const float *lines[TILE];

    UNROLLED
    for (int j = 0; j < TILE; j++)
        lines[j] = take_line(m, columns.at[j], row, 0, m->depth);
    EACH_VECTOR(k, 0, m->depth, 1, {
        UNROLLED
        for (int j = 0; j < TILE; j++) {
            f32v right = choose(first_lanes(n), load_f32(lines[j] + k, 1, n) * m->factor, all(0));

            UNROLLED
            for (int i = 0; i < height; i++)
                sums[i][j] =
                    multiply_add(load_f32(left + i * m->depth + k, 1, n), right, sums[i][j]);
        }
    });
    store_sums(m, row, columns, height, sums);
}

SELDOM lookahead copy_columns(const streamed *m, int64_t first, int64_t columns, float *to)
{
    const float *from = (const float *)m->right + first * m->pitch;

    transpose(to, STRIP_PITCH, from, m->pitch, columns, m->depth);
    return look_ahead(from, m->pitch, STRIP, m->depth, STRIP * m->pitch);
}

SELDOM int by_columns(const streamed *given, int64_t first, int64_t end)
{
    const streamed own = *given, *m = &own;

    if (m->rows >= MANY_ROWS && !m->past_lines)
        return multiply_in_blocks(given, first, end, copy_columns);
    EACH_COLUMNS(columns, first, end, EACH_TILE(row, m->rows, dot_tile(m, row, columns, height)))
    return DONE;
}

/* ---- By rows: a MatMul's weights, or values -------------------------------------------------- */

/* Adds the lines from `first` on that lie `apart`, to `vectors` vectors that each have `n` columns.
 */
INLINE void add_tile(const streamed *m, int64_t first, int64_t apart, int64_t row, int64_t column,
                     int height, int vectors, int n)
{
    const float *left = (const float *)m->left + row * m->depth;
    f32v sums[TILE_ROWS][TILE] = {0};

    for (int64_t k = first; k < m->depth; k += apart) {
        const float *line = take_line(m, k, row, column, vectors * LANES);

        UNROLLED
        for (int j = 0; j < vectors; j++) {
            f32v right = load_f32(line + j * LANES, 1, n) * m->factor;

            UNROLLED
            for (int i = 0; i < height; i++)
                sums[i][j] = multiply_add(all(left[i * m->depth + k]), right, sums[i][j]);
        }
    }
    UNROLLED
    for (int i = 0; i < height; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            float *to = (float *)m->result + (row + i) * m->width + column + j * LANES;

            store_f32(to, 1, n, load_f32(to, 1, n) + sums[i][j]);
        }
    }
}

SELDOM lookahead copy_rows(const streamed *m, int64_t first, int64_t columns, float *to)
{
    const float *from = (const float *)m->right + first;

    for (int64_t k = 0; k < m->depth; k++)
        EACH_VECTOR(at, 0, columns, 1,
                    *(f32v *)(to + k * STRIP_PITCH + at) =
                        load_f32(from + k * m->pitch + at, 1, n););
    return look_ahead(from, m->pitch, m->depth, STRIP, STRIP);
}

SELDOM int by_rows(const streamed *given, int64_t first, int64_t end)
{
    const streamed own = *given, *m = &own;
    const int64_t apart = blocks_of(m->depth, STREAMS);

    if (m->rows >= MANY_ROWS && !m->past_lines)
        return multiply_in_blocks(given, first, end, copy_rows);
    for (int64_t row = 0; row < m->rows; row++)
        memset((float *)m->result + row * m->width + first, 0,
               (size_t)(end - first) * sizeof(float));
    for (int64_t k = apart * m->first_part / PARTS; k < apart * m->end_part / PARTS; k++) {
        int64_t column = first;

        for (; column + TILE * LANES <= end; column += TILE * LANES)
            EACH_TILE(row, m->rows, add_tile(m, k, apart, row, column, height, TILE, LANES))
        for (; column < end; column += LANES)
            EACH_TILE(
                row, m->rows,
                add_tile(m, k, apart, row, column, height, 1, (int)least(LANES, end - column)))
    }
    return DONE;
}

/* ---- Stacks and threads ---------------------------------------------------------------------- */

/* The last loop is over strips of columns. A thread takes all of its own in one matmul at once. */
SELDOM int stream_share(const int64_t *restrict size, void *const *stack, const steps *share)
{
    const streamed *all = *stack;

    (void)size;
    for (steps step = *share; step.left > 0; advance(&step, all->loops + 1)) {
        int64_t first = step.at[all->loops], matrix = 0, offset = 0;
        int64_t strips = least(step.left, step.extents[all->loops] - first);
        streamed one = *all;

        for (int loop = 0; loop < all->loops; loop++) {
            matrix = matrix * all->extents[loop] + step.at[loop];
            offset += step.at[loop] * all->steps[loop];
        }
        if (matrix > 0) {
            one.result = (float *)all->result + matrix * all->rows * all->width;
            one.left = (const float *)all->left + matrix * all->rows * all->depth;
            one.right = (const float *)all->right + offset;
            one.past = all->past_lines ? all->past + matrix * all->past_lines * all->pitch : NULL;
        }
        TRY(all->multiply(&one, first * STRIP, least(all->width, (first + strips) * STRIP)));
        step.left -= strips - 1;
        step.at[all->loops] += strips - 1;
    }
    if (all->past_lines)
        finish_stores();
    return DONE;
}

/* Lines are copied on the way only in whole, aligned vectors. */
SELDOM void copy_past_first(streamed *m)
{
    int64_t count = 1, length = m->past_lines * m->pitch;

    for (int loop = 0; loop < m->loops; loop++)
        count *= m->extents[loop];
    for (int64_t matrix = 0; length > 0 && matrix < count; matrix++)
        memcpy((float *)m->right + matrix * m->depth * m->width, m->past + matrix * length,
               (size_t)length * sizeof(float));
    m->past_lines = 0;
}

/* The loops are over parts and strips. Integers add up in any order, so a thread joins its parts.
 */
SELDOM int parts_share(const int64_t *restrict size, void *const *stack, const steps *share)
{
    const streamed *all = *stack;
    const int64_t elements = all->rows * all->width, across = share->extents[1];

    (void)size;
    for (steps step = *share; step.left > 0; advance(&step, 2)) {
        const int64_t first = step.at[1], strips = least(step.left, across - first);
        const int64_t joined = all->in_bytes && first == 0 ? most(0, step.left / across - 1) : 0;
        streamed one = *all;

        one.result = (float *)all->result + step.at[0] * elements;
        one.first_part = (int)step.at[0];
        one.end_part = (int)(step.at[0] + 1 + joined);
        TRY(all->multiply(&one, first * STRIP, least(all->width, (first + strips) * STRIP)));
        memset((float *)one.result + elements, 0, (size_t)(joined * elements) * sizeof(float));
        step.left -= joined * across + strips - 1;
        step.at[0] += joined;
        step.at[1] += strips - 1;
    }
    return DONE;
}

/* Threads that each read a piece of every short row fetch one another's pieces too, and are slower
 * than one alone. So they take whole rows, and their sums are added up in a fixed order. */
SELDOM int stream_in_parts(const pool *threads, streamed m, int64_t work)
{
    const int64_t elements = m.rows * m.width;
    const nest loops = {parts_share, 2, {PARTS, blocks_of(m.width, STRIP)}, work / PARTS, 2};
    float *result = m.result;

    SCRATCH(sums, PARTS * elements);
    m.result = sums;
    TRY(launch(threads, NULL, (void *const[]){&m}, &loops));
    EACH_VECTOR(at, 0, elements, 1, {
        f32v total = all(0);

        for (int part = 0; part < PARTS; part++) {
            const f32v own = load_f32(sums + part * elements + at, 1, n);

            total = m.in_bytes ? (f32v)((u32v)total + (u32v)own) : total + own;
        }
        store_f32(result + at, 1, n, total);
    });
    return DONE;
}

INLINE int suits_parts(const streamed *m)
{
    enum { LEAST_DEPTH = 256, MOST_SUMS = 1 << 14 };

    return (m->in_bytes ? m->rows < TILE_ROWS : m->has_rows && m->rows < MANY_ROWS) &&
           m->loops == 0 && m->past_lines == 0 && m->depth >= LEAST_DEPTH &&
           m->rows * m->width <= MOST_SUMS;
}

SELDOM int stream(const pool *threads, streamed *m)
{
    enum { LOAD_WORK = 4 }; /* an element from memory takes as long as so many rows do */
    nest loops = {stream_share, m->loops + 1, {0}, (m->rows + LOAD_WORK) * m->depth * STRIP, 1};

    if (m->past_lines && (m->rows == 0 || m->pitch % LANES || (uintptr_t)m->right % sizeof(f32v)))
        copy_past_first(m);
    if (m->rows == 0)
        return DONE;
    m->end_part = PARTS;
    if (suits_parts(m))
        return stream_in_parts(threads, *m, loops.work);
    memcpy(loops.extents, m->extents, sizeof loops.extents);
    loops.extents[m->loops] = blocks_of(m->width, STRIP);
    return launch(threads, NULL, (void *const[]){m}, &loops);
}
