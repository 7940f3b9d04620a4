/* Streamed matmuls with quantised weights. Only a library that has one includes this. */

/* ---- Four bits, in f32 ----------------------------------------------------------------------- */

/* A column is a line of `pitch` bytes, the even element first in each. Each of its blocks has a
 * scale, and a zero point that is packed alike, or else 8. */

/* Each function is compiled for the formats that a model has. */
typedef struct {
    int block, has_zeros;
} format;

#define EACH_FORMAT(f) f(32, 0) f(64, 0) f(128, 0) f(256, 0) f(32, 1) f(64, 1) f(128, 1) f(256, 1)

#define EVEN(unused, lane) (2 * (lane))
#define ODD(unused, lane) (2 * (lane) + 1)

typedef struct {
    f32v even, odd;
} pairs;

/* The two vectors from `at` on, with zeros past the end. */
INLINE pairs load_pairs(const float *row, int64_t at, int64_t length)
{
    f32v halves[2] = {0};

    for (int i = 0; i < 2; i++, at += LANES) {
        if (at + LANES <= length)
            halves[i] = load_f32(row + at, 1, LANES);
        else if (at < length)
            halves[i] = load_f32(row + at, 1, (int)(length - at));
    }
    return (pairs){SHUFFLE(halves[0], halves[1], EACH_LANE(EVEN, 0)),
                   SHUFFLE(halves[0], halves[1], EACH_LANE(ODD, 0))};
}

typedef struct {
    const uint8_t *codes, *zeros;
    const float *scales;
} nibble_column;

INLINE nibble_column column_at(const streamed *m, format f, int64_t column)
{
    int64_t blocks = 2 * m->pitch / f.block;

    return (nibble_column){(const uint8_t *)m->right + column * m->pitch,
                           f.has_zeros ? m->zeros + column * blocks_of(blocks, 2) : NULL,
                           m->scales + column * blocks};
}

/* The weights of the bytes from `step` times LANES on. */
INLINE pairs dequantise(format f, nibble_column column, size_t step)
{
    const size_t block = step / ((size_t)f.block / (2 * LANES));
    const float zero = f.has_zeros ? (float)(column.zeros[block / 2] >> block % 2 * 4 & 15) : 8;
    const float scale = column.scales[block];
    const mask both = widen_bytes(column.codes + step * LANES);

#if defined(FOR_AVX512)
    const f32v levels = ((f32v){EACH_LANE(TIMES, 1)} - zero) * scale;

    return (pairs){_mm512_permutexvar_ps((__m512i)both, levels),
                   _mm512_permutexvar_ps((__m512i)(both >> 4), levels)};
#else
    return (pairs){(CONVERT(both & 15, f32v) - zero) * scale,
                   (CONVERT(both >> 4, f32v) - zero) * scale};
#endif
}

INLINE void nibble_tile(const streamed *m, format f, const pairs *left, int64_t row,
                        tile_columns columns, int height)
{
    const int64_t count = m->pitch / LANES;
    f32v sums[TILE_ROWS][TILE] = {0};
    nibble_column tile[TILE];

    UNROLLED
    for (int j = 0; j < TILE; j++)
        tile[j] = column_at(m, f, columns.at[j]);
    for (int64_t step = 0; step < count; step++) {
        UNROLLED
        for (int j = 0; j < TILE; j++) {
            const pairs right = dequantise(f, tile[j], (size_t)step);

            UNROLLED
            for (int i = 0; i < height; i++) {
                const pairs *own = &left[(row + i) * count + step];

                sums[i][j] = multiply_add(own->even, right.even, sums[i][j]);
                sums[i][j] = multiply_add(own->odd, right.odd, sums[i][j]);
            }
        }
    }
    store_sums(m, row, columns, height, sums);
}

INLINE lookahead copy_nibbles(const streamed *m, format f, int64_t first, int64_t columns,
                              float *to)
{
    for (int64_t column = 0; column < columns; column += LANES) {
        nibble_column lines[LANES];
        pairs square[LANES];

        for (int j = 0; j < LANES; j++)
            lines[j] = column_at(m, f, least(first + column + j, m->width - 1));
        for (int64_t step = 0; step * 2 * LANES < m->depth; step++) {
            for (int j = 0; j < LANES; j++)
                square[j] = dequantise(f, lines[j], (size_t)step);
            for (int odd = 0; odd < 2; odd++)
                transpose_square(to + (step * 2 * LANES + odd) * STRIP_PITCH + column,
                                 2 * STRIP_PITCH, (const float *)square + odd * LANES, 2 * LANES);
        }
    }
    return (lookahead){(uintptr_t)m->right + (uintptr_t)((first + STRIP) * m->pitch), 0, 1,
                       STRIP * m->pitch, 0};
}

INLINE int by_nibbles(const streamed *given, format f, int64_t first, int64_t end)
{
    const streamed own = *given, *m = &own;
    const int64_t count = m->pitch / LANES;

    SCRATCH(memory, m->rows * 2 * m->pitch);

    pairs *left = (pairs *)memory;

    for (int64_t row = 0; row < m->rows; row++)
        for (int64_t step = 0; step < count; step++)
            left[row * count + step] =
                load_pairs((const float *)m->left + row * m->depth, step * 2 * LANES, m->depth);
    EACH_COLUMNS(columns, first, end,
                 EACH_TILE(row, m->rows, nibble_tile(m, f, left, row, columns, height)))
    return DONE;
}

#define BY_NIBBLES(block, has_zeros)                                                               \
    SELDOM lookahead copy_nibbles_##block##_##has_zeros(const streamed *m, int64_t first,          \
                                                        int64_t columns, float *to)                \
    {                                                                                              \
        return copy_nibbles(m, (format){block, has_zeros}, first, columns, to);                    \
    }                                                                                              \
    SELDOM int by_nibbles_##block##_##has_zeros(const streamed *m, int64_t first, int64_t end)     \
    {                                                                                              \
        if (m->rows >= MANY_ROWS)                                                                  \
            return multiply_in_blocks(m, first, end, copy_nibbles_##block##_##has_zeros);          \
        return by_nibbles(m, (format){block, has_zeros}, first, end);                              \
    }

EACH_FORMAT(BY_NIBBLES)

#if defined(FEATURES)
/* ---- Four bits, by activations that are rounded to eight --------------------------------------
 */

/* Adds to each lane the four products of its unsigned and its signed bytes. Without VNNI, two of
 * them must fit 16 bits. */
INLINE mask add_products(mask sums, mask unsigned_bytes, mask signed_bytes)
{
#if defined(WITH_VNNI)
    return (mask)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)unsigned_bytes, (__m512i)signed_bytes);
#elif defined(FOR_AVX512)
    return sums + (mask)_mm512_madd_epi16(
                      _mm512_maddubs_epi16((__m512i)unsigned_bytes, (__m512i)signed_bytes),
                      _mm512_set1_epi16(1));
#else
    return sums + (mask)_mm256_madd_epi16(
                      _mm256_maddubs_epi16((__m256i)unsigned_bytes, (__m256i)signed_bytes),
                      _mm256_set1_epi16(1));
#endif
}

/* Gives each lane one of up to four numbers. */
INLINE f32v spread(const float *from, int count, mask lanes)
{
    const __m128 few = count == 4
                           ? _mm_loadu_ps(from)
                           : _mm_maskload_ps(from, _mm_cmpgt_epi32(_mm_set1_epi32(count),
                                                                   _mm_setr_epi32(0, 1, 2, 3)));

#if defined(FOR_AVX512)
    return _mm512_permutexvar_ps((__m512i)lanes, _mm512_zextps128_ps512(few));
#else
    return _mm256_permutevar8x32_ps(_mm256_zextps128_ps256(few), (__m256i)lanes);
#endif
}

/* As many activations as a vector holds weights: eight for each lane. */
typedef struct {
    mask even, odd; /* signed bytes */
    mask offset;    /* their products with the usual zero point, negated */
    f32v scale;
} rounded;

/* The largest of each block becomes 127. */
INLINE int round_row(const streamed *m, int block, const float *row, rounded *to)
{
    const int64_t count = blocks_of(m->pitch, sizeof(mask));
    const mask eights = (mask){0} + 0x08080808;

    memset(to + count - 1, 0, sizeof *to);
    for (int64_t first = 0; first < 2 * m->pitch; first += block) {
        partial sizes = start_maximum();

        EACH_VECTOR(at, first, least(first + block, m->depth), 1,
                    feed_maximum(&sizes, magnitude(load_f32(row + at, 1, n)), n););

        const float largest = finish_maximum(&sizes)[0], scale = largest / 127;
        const float inverse = largest == 0 ? 0 : 127 / largest;

        /* No definition has the bytes for a NaN, an Inf, or a block too small to scale. */
        if (IS_IN_DOUBT(!(scale * inverse < INFINITY)))
            return BAD_SHAPE;
        for (int64_t at = first; at < first + block; at += 2 * LANES) {
            const pairs given = load_pairs(row, at, m->depth);
            const bytes even = CONVERT((mask)(given.even * inverse + ROUNDER), bytes);
            const bytes odd = CONVERT((mask)(given.odd * inverse + ROUNDER), bytes);
            rounded *own = &to[at / (8 * LANES)];
            const int64_t lane = at / 8 % LANES;

            memcpy((int32_t *)&own->even + lane, &even, sizeof even);
            memcpy((int32_t *)&own->odd + lane, &odd, sizeof odd);
            for (int i = 0; i < LANES / 4; i++)
                own->scale[lane + i] = scale;
        }
    }
    for (rounded *own = to; own < to + count; own++)
        own->offset = -add_products(add_products((mask){0}, eights, own->even), eights, own->odd);
    return DONE;
}

/* By how many eighths each lane's zero point passes the usual one. */
INLINE f32v excess_zeros(const uint8_t *zeros, size_t block, int blocks, mask block_of_lane)
{
    int32_t packed =
        (zeros[block / 2] | (blocks > 2 ? zeros[block / 2 + 1] << 8 : 0)) >> block % 2 * 4;

    return CONVERT(((mask){0} + packed) >> 4 * block_of_lane & 15, f32v) / 8 - 1;
}

INLINE void rounded_tile(const streamed *m, format f, const rounded *left, int64_t row,
                         tile_columns columns, int height)
{
    const int64_t count = blocks_of(m->pitch, sizeof(mask));
    const mask block_of_lane = (mask){EACH_LANE(TIMES, 8)} / f.block;
    f32v sums[TILE_ROWS][TILE] = {0};
    nibble_column tile[TILE];

    UNROLLED
    for (int j = 0; j < TILE; j++)
        tile[j] = column_at(m, f, columns.at[j]);
    EACH_VECTOR(word, 0, m->pitch / 4, 1, {
        const size_t block = (size_t)word / ((size_t)f.block / 8);
        const int blocks = (int)most(1, 8 * n / f.block);

        UNROLLED
        for (int j = 0; j < TILE; j++) {
            const u32v both = (u32v)load_f32((const float *)tile[j].codes + word, 1, n);
            const mask even = (mask)(both & 0x0f0f0f0f), odd = (mask)(both >> 4 & 0x0f0f0f0f);
            const f32v scale = spread(tile[j].scales + block, blocks, block_of_lane);
            const f32v excess =
                f.has_zeros ? excess_zeros(tile[j].zeros, block, blocks, block_of_lane) : all(0);

            UNROLLED
            for (int i = 0; i < height; i++) {
                const rounded *own = &left[i * count + (int64_t)((size_t)word / LANES)];
                f32v sum = CONVERT(
                    add_products(add_products(own->offset, even, own->even), odd, own->odd), f32v);

                if (f.has_zeros)
                    sum = multiply_add(excess, CONVERT(own->offset, f32v), sum);
                sums[i][j] = multiply_add(sum, own->scale * scale, sums[i][j]);
            }
        }
    });
    store_sums(m, row, columns, height, sums);
}

INLINE int by_rounding(const streamed *given, format f, int64_t first, int64_t end)
{
    enum { BLOCK_ROWS = 48 }; /* these stay in the L2 cache */
    const streamed own = *given, *m = &own;
    const int64_t count = blocks_of(m->pitch, sizeof(mask));

    SCRATCH(memory, least(m->rows, BLOCK_ROWS) * count * 4 * LANES);

    rounded *left = (rounded *)memory;

    for (int64_t top = 0; top < m->rows; top += BLOCK_ROWS) {
        const int64_t rows = least(BLOCK_ROWS, m->rows - top);

        for (int64_t row = 0; row < rows; row++)
            TRY(round_row(m, f.block, (const float *)m->left + (top + row) * m->depth,
                          left + row * count));
        EACH_COLUMNS(columns, first, end,
                     EACH_TILE(row, rows,
                               rounded_tile(m, f, left + row * count, top + row, columns, height)))
    }
    return DONE;
}

#define BY_ROUNDING(block, has_zeros)                                                              \
    SELDOM int by_rounding_##block##_##has_zeros(const streamed *m, int64_t first, int64_t end)    \
    {                                                                                              \
        return by_rounding(m, (format){block, has_zeros}, first, end);                             \
    }

EACH_FORMAT(BY_ROUNDING)
#endif

#if defined(WITH_VNNI)
/* ---- Bytes by bytes, exactly ------------------------------------------------------------------
 */

/* Four lines of a strip, with a column's four bytes in each lane. Quarter q of vector j has the
 * columns from 16 q + 4 j on, and so it is in their sums. */
typedef struct {
    mask vectors[TILE];
} quad;

/* Quad k has every `apart`th line from k on. Those past the end repeat the last. */
INLINE int64_t line_in_quad(const streamed *m, int64_t k, int i)
{
    return k + i * blocks_of(m->depth, 4);
}

typedef struct {
    const char *at[4];
} four_lines;

INLINE four_lines lines_of_quad(const streamed *m, int64_t k)
{
    four_lines lines;

    UNROLLED
    for (int i = 0; i < 4; i++)
        lines.at[i] =
            (const char *)m->right + least(line_in_quad(m, k, i), m->depth - 1) * m->pitch;
    return lines;
}

/* Unsigned bytes become signed, and so do their zero points. */
INLINE char flip_of(const streamed *m)
{
    return m->is_unsigned ? INT8_MIN : 0;
}

INLINE quad interleave(const streamed *m, four_lines from, int64_t column)
{
    const __mmask64 columns = ~0ULL >> (STRIP - least(STRIP, m->width - column));
    __m512i lines[4];

    UNROLLED
    for (int i = 0; i < 4; i++)
        lines[i] =
            _mm512_maskz_loadu_epi8(columns, from.at[i] + column) ^ _mm512_set1_epi8(flip_of(m));

    const __m512i a = _mm512_unpacklo_epi8(lines[0], lines[1]);
    const __m512i b = _mm512_unpacklo_epi8(lines[2], lines[3]);
    const __m512i c = _mm512_unpackhi_epi8(lines[0], lines[1]);
    const __m512i d = _mm512_unpackhi_epi8(lines[2], lines[3]);

    return (quad){{(mask)_mm512_unpacklo_epi16(a, b), (mask)_mm512_unpackhi_epi16(a, b),
                   (mask)_mm512_unpacklo_epi16(c, d), (mask)_mm512_unpackhi_epi16(c, d)}};
}

/* Adds `count` quads, whose factors on the left lie `apart`. */
INLINE void byte_tile(quad *results, const int32_t *left, int64_t left_pitch, const quad *right,
                      int64_t count, int64_t apart, int height)
{
    mask sums[TILE_ROWS][TILE];

    UNROLLED
    for (int i = 0; i < height; i++) {
        UNROLLED
        for (int j = 0; j < TILE; j++)
            sums[i][j] = results[i].vectors[j];
    }
#pragma GCC unroll 2
    for (int64_t k = 0; k < count; k++) {
        UNROLLED
        for (int i = 0; i < height; i++) {
            UNROLLED
            for (int j = 0; j < TILE; j++)
                sums[i][j] = add_products(sums[i][j], (mask){0} + left[i * left_pitch + k * apart],
                                          right[k].vectors[j]);
        }
    }
    UNROLLED
    for (int i = 0; i < height; i++) {
        UNROLLED
        for (int j = 0; j < TILE; j++)
            results[i].vectors[j] = sums[i][j];
    }
}

/* Pads the rows to whole quads, adds one of ones, and sums each less its zero point. */
SELDOM void prepare_bytes(const streamed *m, int32_t *left, int64_t pitch, int32_t *totals)
{
    for (int64_t row = 0; row <= m->rows; row++, left += pitch) {
        mask sums = {0};

        for (int64_t k = 0; k < pitch; k += LANES) {
            mask packed = {0};

            for (int i = 0; i < 4; i++) {
                const int64_t at = line_in_quad(m, k, i),
                              end = least(line_in_quad(m, 0, i + 1), m->depth);
                const __mmask16 some = (__mmask16)((1U << least(LANES, most(0, end - at))) - 1);
                const __m128i given = row == m->rows || !some
                                          ? _mm_maskz_set1_epi8(some, 1)
                                          : _mm_maskz_loadu_epi8(some, (const uint8_t *)m->left +
                                                                           row * m->depth + at);

                packed |= (mask)_mm512_slli_epi32(_mm512_cvtepu8_epi32(given), 8 * i);
            }
            *(mask *)(left + k) = packed;
            sums = add_products(sums, packed, (mask){0} + 0x01010101);
        }
        totals[row] = _mm512_reduce_add_epi32((__m512i)sums) -
                      (m->left_zero ? *m->left_zero : 0) * (int32_t)m->depth;
    }
}

/* Takes the zero points off a strip's sums, the last of which are the columns' own. */
SELDOM void store_integers(const streamed *m, int64_t column, const quad *sums,
                           const int32_t *totals)
{
    const int32_t left_zero = m->left_zero ? *m->left_zero : 0;

    for (int q = 0; q < TILE && column < m->width; q++, column += LANES) {
        const __mmask16 columns = (__mmask16)((1U << least(LANES, m->width - column)) - 1);
        const __m128i given = m->zeros_by_column ? _mm_maskz_loadu_epi8(columns, m->zeros + column)
                                                 : _mm_set1_epi8((char)(m->zeros ? *m->zeros : 0));
        const mask zeros = (mask)_mm512_cvtepi8_epi32(given ^ _mm_set1_epi8(flip_of(m)));
        mask own = {0};

        for (int64_t row = m->rows; row >= 0; row--) {
            const __m128i *quarters = (const __m128i *)sums[row].vectors + q;
            const mask sum = (mask)_mm512_inserti64x4(
                _mm512_castsi256_si512(_mm256_set_m128i(quarters[4], quarters[0])),
                _mm256_set_m128i(quarters[12], quarters[8]), 1);

            if (row == m->rows)
                own = left_zero * sum;
            else
                _mm512_mask_storeu_epi32((int32_t *)m->result + row * m->width + column, columns,
                                         (__m512i)(sum - own - zeros * totals[row]));
        }
    }
}

/* The sums of some strips of columns, for each row and then for the row of ones. */
typedef struct {
    quad *sums;
    int64_t first, strips;
    const int32_t *left;
    int64_t pitch;
} byte_block;

/* Follows eight lines at once, in the order of memory. */
INLINE void add_for_few_rows(const streamed *m, byte_block b)
{
    const int64_t apart = blocks_of(m->depth, 8);

    for (int64_t k = apart * m->first_part / PARTS; k < apart * m->end_part / PARTS; k++) {
        const four_lines near = lines_of_quad(m, k), far = lines_of_quad(m, k + apart);

        EACH_TILE(
            row, m->rows + 1, for (int64_t strip = 0; strip < b.strips; strip++) {
                const int64_t column = b.first + strip * STRIP;
                const quad right[] = {interleave(m, near, column), interleave(m, far, column)};

                byte_tile(b.sums + strip * (m->rows + 1) + row, b.left + row * b.pitch + k, b.pitch,
                          right, 2, apart, height);
            })
    }
}

/* Interleaves a run of quads once for all of them. */
INLINE void add_for_many_rows(const streamed *m, byte_block b)
{
    enum { QUADS = 64 };
    quad right[QUADS];

    for (int64_t k = 0, quads = blocks_of(m->depth, 4); k < quads; k += QUADS) {
        const int64_t count = least(QUADS, quads - k);

        for (int64_t strip = 0; strip < b.strips; strip++) {
            for (int64_t i = 0; i < count; i++)
                right[i] = interleave(m, lines_of_quad(m, k + i), b.first + strip * STRIP);
            EACH_TILE(row, m->rows + 1,
                      byte_tile(b.sums + strip * (m->rows + 1) + row, b.left + row * b.pitch + k,
                                b.pitch, right, count, 1, height))
        }
    }
}

SELDOM int by_bytes(const streamed *given, int64_t first, int64_t end)
{
    enum { MOST_SUMS = 1 << 16 }; /* these stay in the L2 cache */
    const streamed own = *given, *m = &own;
    const int64_t rows = m->rows + 1, pitch = blocks_of(blocks_of(m->depth, 4) + 1, LANES) * LANES;
    const int64_t strips = least(blocks_of(end - first, STRIP), blocks_of(MOST_SUMS, rows * STRIP));

    SCRATCH(memory, rows * (strips * STRIP + pitch + 1));

    int32_t *left = (int32_t *)memory + rows * strips * STRIP, *totals = left + rows * pitch;
    byte_block b = {(quad *)memory, first, strips, left, pitch};

    prepare_bytes(given, left, pitch, totals);
    if (m->first_part > 0) /* The first part takes the zero points off for all. */
        memset(totals, 0, (size_t)rows * sizeof *totals);
    for (; b.first < end; b.first += strips * STRIP) {
        b.strips = least(strips, blocks_of(end - b.first, STRIP));
        memset(b.sums, 0, (size_t)(b.strips * rows) * sizeof *b.sums);
        if (rows <= TILE_ROWS)
            add_for_few_rows(m, b);
        else
            add_for_many_rows(m, b);
        for (int64_t strip = 0; strip < b.strips; strip++)
            store_integers(given, b.first + strip * STRIP, b.sums + strip * rows, totals);
    }
    return DONE;
}
#endif
