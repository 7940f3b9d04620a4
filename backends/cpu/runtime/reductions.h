/* Reductions of a row, a vector at a time, and the f64 vectors that keep them exact. */

/* Four partial results take turns, so that no step waits for the one before. */
typedef struct {
    f32v a, b, c, d;
} partial;

INLINE f32v plus(f32v a, f32v b)
{
    return a + b;
}

INLINE f32v times(f32v a, f32v b)
{
    return a * b;
}

#define REDUCE_LANES(combine, distance)                                                            \
    total = combine(total, SHUFFLE(total, total, EACH_LANE(ACROSS, distance)));

#define REDUCTION(name, combine, identity)                                                         \
    typedef partial name##_so_far;                                                                 \
    INLINE partial start_##name(void)                                                              \
    {                                                                                              \
        return (partial){all(identity), all(identity), all(identity), all(identity)};              \
    }                                                                                              \
    INLINE void feed_##name(partial *p, f32v value, int n)                                         \
    {                                                                                              \
        f32v fed = n == LANES ? value : choose(first_lanes(n), value, all(identity));              \
        *p = (partial){p->b, p->c, p->d, combine(p->a, fed)};                                      \
    }                                                                                              \
    INLINE f32v finish_##name(const partial *p)                                                    \
    {                                                                                              \
        f32v total = combine(combine(p->a, p->b), combine(p->c, p->d));                            \
        EACH_DISTANCE(REDUCE_LANES, combine)                                                       \
        return total;                                                                              \
    }

REDUCTION(sum, plus, 0)
REDUCTION(product, times, 1)
REDUCTION(maximum, maximum, -INFINITY)
REDUCTION(minimum, minimum, INFINITY)
REDUCTION(peak, at_least, -INFINITY)

#define squares_so_far sum_so_far
#define start_squares start_sum
#define finish_squares finish_sum

INLINE void feed_squares(partial *p, f32v value, int n)
{
    f32v fed = n == LANES ? value : choose(first_lanes(n), value, all(0));

    *p = (partial){p->b, p->c, p->d, multiply_add(fed, fed, p->a)};
}

/* ---- Vectors of LANES doubles ---------------------------------------------------------------- */

/* In two halves, since compilers keep a vector that is larger than a register in memory. */
typedef double half_f64v __attribute__((vector_size(4 * LANES)));
typedef struct {
    half_f64v low, high;
} f64v;

INLINE f64v widen(f32v x)
{
#if defined(FOR_AVX512)
    return (f64v){_mm512_cvtps_pd(_mm512_castps512_ps256(x)),
                  _mm512_cvtps_pd(_mm512_extractf32x8_ps(x, 1))};
#elif defined(FOR_AVX2)
    return (f64v){_mm256_cvtps_pd(_mm256_castps256_ps128(x)),
                  _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1))};
#else
    f64v result;

    for (int lane = 0; lane < LANES / 2; lane++) {
        result.low[lane] = x[lane];
        result.high[lane] = x[lane + LANES / 2];
    }
    return result;
#endif
}

INLINE f32v narrow(f64v x)
{
#if defined(FOR_AVX512)
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(x.low)),
                              _mm512_cvtpd_ps(x.high), 1);
#elif defined(FOR_AVX2)
    return _mm256_set_m128(_mm256_cvtpd_ps(x.high), _mm256_cvtpd_ps(x.low));
#else
    f32v result;

    for (int lane = 0; lane < LANES / 2; lane++) {
        result[lane] = (float)x.low[lane];
        result[lane + LANES / 2] = (float)x.high[lane];
    }
    return result;
#endif
}

INLINE f64v f64_all(double number)
{
    return (f64v){number - (half_f64v){0}, number - (half_f64v){0}};
}

INLINE f64v f64_root(f64v x)
{
#if defined(FOR_AVX512)
    return (f64v){_mm512_sqrt_pd(x.low), _mm512_sqrt_pd(x.high)};
#elif defined(FOR_AVX2)
    return (f64v){_mm256_sqrt_pd(x.low), _mm256_sqrt_pd(x.high)};
#else
    for (int lane = 0; lane < LANES / 2; lane++) {
        x.low[lane] = sqrt(x.low[lane]);
        x.high[lane] = sqrt(x.high[lane]);
    }
    return x;
#endif
}

#define BY_HALVES(name, operator)                                                                  \
    INLINE f64v name(f64v a, f64v b)                                                               \
    {                                                                                              \
        return (f64v){a.low operator b.low, a.high operator b.high };                              \
    }

BY_HALVES(f64_add, +)
BY_HALVES(f64_sub, -)
BY_HALVES(f64_mul, *)
BY_HALVES(f64_div, /)

/* ---- Sums that do not drift ------------------------------------------------------------------ */

typedef struct {
    f64v a, b;
} f64_sum_so_far;

INLINE f64_sum_so_far start_f64_sum(void)
{
    return (f64_sum_so_far){f64_all(0), f64_all(0)};
}

INLINE void feed_f64_sum(f64_sum_so_far *p, f64v value, int n)
{
    if (n < LANES) {
        f64v is_fed = widen(choose(first_lanes(n), all(1), all(0)));

        value.low = (half_f64v)((mask)value.low & (mask)(is_fed.low > 0));
        value.high = (half_f64v)((mask)value.high & (mask)(is_fed.high > 0));
    }
    *p = (f64_sum_so_far){p->b, f64_add(p->a, value)};
}

INLINE double total_of(f64v parts)
{
    half_f64v halves = parts.low + parts.high;

#define REDUCE_PAIRS(unused, distance)                                                             \
    if ((distance) > 1)                                                                            \
        halves += (half_f64v)SHUFFLE((f32v)halves, (f32v)halves, EACH_LANE(ACROSS, distance));
    EACH_DISTANCE(REDUCE_PAIRS, 0)
    return halves[0];
}

INLINE f64v finish_f64_sum(const f64_sum_so_far *p)
{
    return f64_all(total_of(f64_add(p->a, p->b)));
}

/* A cascade. A long row is fed in runs, and after each its f32 sums are carried into f64. */
enum { RUN_VECTORS = 64, RUN = RUN_VECTORS * LANES };

typedef struct {
    f64v total;
    int64_t vectors; /* that are not yet in the total */
    int has_any;
} carried;

INLINE f64v with_recent(const carried *c, const partial *p)
{
    return f64_add(c->total, widen((p->a + p->b) + (p->c + p->d)));
}

INLINE void carry(carried *c, partial *p, int64_t run_length)
{
    c->vectors += blocks_of(run_length, LANES);
    if (c->vectors >= RUN_VECTORS) {
        *c = (carried){with_recent(c, p), 0, 1};
        *p = start_sum();
    }
}

INLINE f32v finish_carried(const carried *c, const partial *p)
{
    return c->has_any ? all((float)total_of(with_recent(c, p))) : finish_sum(p);
}
