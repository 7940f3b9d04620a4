/* Reductions of a row, a vector at a time, and the f64 vectors that keep them exact. */

/* Four partial results take turns, so that no step waits for the one before. */
typedef struct {
    real a, b, c, d;
} partial;

INLINE real plus(real a, real b)
{
    return a + b;
}

INLINE real times(real a, real b)
{
    return a * b;
}

#define FOLD_LANES(combine, distance)                                                              \
    total = combine(total, SHUFFLE(total, total, EACH_LANE(ACROSS, distance)));

#define FOLD(name, combine, identity)                                                              \
    typedef partial name##_so_far;                                                                 \
    INLINE partial start_##name(void)                                                              \
    {                                                                                              \
        return (partial){all(identity), all(identity), all(identity), all(identity)};              \
    }                                                                                              \
    INLINE void feed_##name(partial *p, real value, int n)                                         \
    {                                                                                              \
        real fed = n == LANES ? value : choose(first_lanes(n), value, all(identity));              \
        *p = (partial){p->b, p->c, p->d, combine(p->a, fed)};                                      \
    }                                                                                              \
    INLINE real finish_##name(const partial *p)                                                    \
    {                                                                                              \
        real total = combine(combine(p->a, p->b), combine(p->c, p->d));                            \
        EACH_DISTANCE(FOLD_LANES, combine)                                                         \
        return total;                                                                              \
    }

FOLD(sum, plus, 0)
FOLD(product, times, 1)
FOLD(maximum, maximum, -INFINITY)
FOLD(minimum, minimum, INFINITY)
FOLD(peak, at_least, -INFINITY)

#define squares_so_far sum_so_far
#define start_squares start_sum
#define finish_squares finish_sum

INLINE void feed_squares(partial *p, real value, int n)
{
    real fed = n == LANES ? value : choose(first_lanes(n), value, all(0));

    *p = (partial){p->b, p->c, p->d, multiply_add(fed, fed, p->a)};
}

/* ---- Vectors of LANES doubles ---------------------------------------------------------------- */

/* In two halves, since compilers keep a vector that is larger than a register in memory. */
typedef double half_wide __attribute__((vector_size(4 * LANES)));
typedef struct {
    half_wide low, high;
} wide;

INLINE wide widen(real x)
{
#if defined(FOR_AVX512)
    return (wide){_mm512_cvtps_pd(_mm512_castps512_ps256(x)),
                  _mm512_cvtps_pd(_mm512_extractf32x8_ps(x, 1))};
#elif defined(FOR_AVX2)
    return (wide){_mm256_cvtps_pd(_mm256_castps256_ps128(x)),
                  _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1))};
#else
    wide result;

    for (int lane = 0; lane < LANES / 2; lane++) {
        result.low[lane] = x[lane];
        result.high[lane] = x[lane + LANES / 2];
    }
    return result;
#endif
}

INLINE real narrow(wide x)
{
#if defined(FOR_AVX512)
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(x.low)),
                              _mm512_cvtpd_ps(x.high), 1);
#elif defined(FOR_AVX2)
    return _mm256_set_m128(_mm256_cvtpd_ps(x.high), _mm256_cvtpd_ps(x.low));
#else
    real result;

    for (int lane = 0; lane < LANES / 2; lane++) {
        result[lane] = (float)x.low[lane];
        result[lane + LANES / 2] = (float)x.high[lane];
    }
    return result;
#endif
}

INLINE wide wide_all(double number)
{
    return (wide){number - (half_wide){0}, number - (half_wide){0}};
}

INLINE wide wide_root(wide x)
{
#if defined(FOR_AVX512)
    return (wide){_mm512_sqrt_pd(x.low), _mm512_sqrt_pd(x.high)};
#elif defined(FOR_AVX2)
    return (wide){_mm256_sqrt_pd(x.low), _mm256_sqrt_pd(x.high)};
#else
    for (int lane = 0; lane < LANES / 2; lane++) {
        x.low[lane] = sqrt(x.low[lane]);
        x.high[lane] = sqrt(x.high[lane]);
    }
    return x;
#endif
}

#define BY_HALVES(name, operator)                                                                  \
    INLINE wide name(wide a, wide b)                                                               \
    {                                                                                              \
        return (wide){a.low operator b.low, a.high operator b.high };                              \
    }

BY_HALVES(wide_add, +)
BY_HALVES(wide_sub, -)
BY_HALVES(wide_mul, *)
BY_HALVES(wide_div, /)

/* ---- Sums that do not drift ------------------------------------------------------------------ */

typedef struct {
    wide a, b;
} wide_sum_so_far;

INLINE wide_sum_so_far start_wide_sum(void)
{
    return (wide_sum_so_far){wide_all(0), wide_all(0)};
}

INLINE void feed_wide_sum(wide_sum_so_far *p, wide value, int n)
{
    if (n < LANES) {
        wide is_fed = widen(choose(first_lanes(n), all(1), all(0)));

        value.low = (half_wide)((truth)value.low & (truth)(is_fed.low > 0));
        value.high = (half_wide)((truth)value.high & (truth)(is_fed.high > 0));
    }
    *p = (wide_sum_so_far){p->b, wide_add(p->a, value)};
}

INLINE double total_of(wide parts)
{
    half_wide halves = parts.low + parts.high;

#define FOLD_PAIRS(unused, distance)                                                               \
    if ((distance) > 1)                                                                            \
        halves += (half_wide)SHUFFLE((real)halves, (real)halves, EACH_LANE(ACROSS, distance));
    EACH_DISTANCE(FOLD_PAIRS, 0)
    return halves[0];
}

INLINE wide finish_wide_sum(const wide_sum_so_far *p)
{
    return wide_all(total_of(wide_add(p->a, p->b)));
}

/* A cascade. A long row is fed in runs, and after each its f32 sums are carried into f64. */
enum { RUN_VECTORS = 64, RUN = RUN_VECTORS * LANES };

typedef struct {
    wide total;
    int64_t vectors; /* that are not yet in the total */
    int has_any;
} carried;

INLINE wide with_recent(const carried *c, const partial *p)
{
    return wide_add(c->total, widen((p->a + p->b) + (p->c + p->d)));
}

INLINE void carry(carried *c, partial *p, int64_t run_length)
{
    c->vectors += blocks_of(run_length, LANES);
    if (c->vectors >= RUN_VECTORS) {
        *c = (carried){with_recent(c, p), 0, 1};
        *p = start_sum();
    }
}

INLINE real finish_carried(const carried *c, const partial *p)
{
    return c->has_any ? all((float)total_of(with_recent(c, p))) : finish_sum(p);
}
