/* Vectors of LANES elements: arithmetic, loads and stores. */
typedef float f32v __attribute__((vector_size(4 * LANES)));
typedef int32_t mask __attribute__((vector_size(4 * LANES))); /* all ones, or zero */
typedef int64_t i64v __attribute__((vector_size(8 * LANES)));
typedef double doubles __attribute__((vector_size(8 * LANES)));
typedef uint32_t u32v __attribute__((vector_size(4 * LANES)));
typedef uint8_t bytes __attribute__((vector_size(LANES)));
typedef float unaligned __attribute__((vector_size(4 * LANES), aligned(4)));

#define FOUR_LANES(f, a, i) f(a, i), f(a, (i) + 1), f(a, (i) + 2), f(a, (i) + 3)
#if LANES == 4
#define EACH_LANE(f, a) FOUR_LANES(f, a, 0)
#define EACH_DISTANCE(f, a) f(a, 1) f(a, 2)
#elif LANES == 8
#define EACH_LANE(f, a) FOUR_LANES(f, a, 0), FOUR_LANES(f, a, 4)
#define EACH_DISTANCE(f, a) f(a, 1) f(a, 2) f(a, 4)
#else
#define EACH_LANE(f, a)                                                                            \
    FOUR_LANES(f, a, 0), FOUR_LANES(f, a, 4), FOUR_LANES(f, a, 8), FOUR_LANES(f, a, 12)
#define EACH_DISTANCE(f, a) f(a, 1) f(a, 2) f(a, 4) f(a, 8)
#endif
#define SAME(a, lane) (a)
#define TIMES(a, lane) ((a) * (lane))
#define NEIGHBOUR(from, lane) (from)[lane]
#define ELEMENT(from, lane) (from)[(lane)*step]
#define ACROSS(distance, lane) ((lane) ^ (distance))

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (mask){__VA_ARGS__})
#endif
#define CONVERT(vector, type) __builtin_convertvector(vector, type)

/* The body sees `n` lanes: all of them, but for the end of the loop. */
#define EACH_VECTOR(variable, from, to, unrolling, ...)                                            \
    do {                                                                                           \
        const int64_t end = (to);                                                                  \
        int64_t variable = (from);                                                                 \
        PRAGMA(GCC unroll unrolling)                                                               \
        for (; variable + LANES <= end; variable += LANES) {                                       \
            const int n __attribute__((unused)) = LANES;                                           \
            __VA_ARGS__                                                                            \
        }                                                                                          \
        if (variable < end) {                                                                      \
            const int n __attribute__((unused)) = (int)(end - variable);                           \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    } while (0)

#define FULL_VECTOR(variable, ...)                                                                 \
    {                                                                                              \
        const int n __attribute__((unused)) = LANES;                                               \
        __VA_ARGS__                                                                                \
    }                                                                                              \
    variable += LANES;

/* The same, for a body that feeds reductions. A pragma unrolls too late for their four partial
 * results to take turns without being copied. */
#define EACH_FOUR_VECTORS(variable, from, to, ...)                                                 \
    do {                                                                                           \
        const int64_t rest = (to) - ((to) - (from)) % (4 * LANES);                                 \
        for (int64_t variable = (from); variable < rest;) {                                        \
            FULL_VECTOR(variable, __VA_ARGS__)                                                     \
            FULL_VECTOR(variable, __VA_ARGS__)                                                     \
            FULL_VECTOR(variable, __VA_ARGS__)                                                     \
            FULL_VECTOR(variable, __VA_ARGS__)                                                     \
        }                                                                                          \
        EACH_VECTOR(variable, rest, to, 1, __VA_ARGS__);                                           \
    } while (0)

/* By integers, since the element may lie past the end. */
#define PREFETCH(buffer, index)                                                                    \
    __builtin_prefetch((const void *)((uintptr_t)(buffer) + (uintptr_t)(index) * sizeof *(buffer)))

INLINE f32v all(float number)
{
    return (f32v){EACH_LANE(SAME, number)};
}

INLINE mask first_lanes(int n)
{
    return (mask){EACH_LANE(TIMES, 1)} < n;
}

/* Integers fill two registers, so these are macros, which have no calling convention. */
#define counting(first, step) ((i64v){EACH_LANE(TIMES, (int64_t)(step))} + (int64_t)(first))
#define to_mask(integers) CONVERT(integers, mask)
#define WRAP_I32(integers) CONVERT(to_mask(integers), i64v)
#define choose_i64(test, a, b) ((CONVERT(test, i64v) & (a)) | (~CONVERT(test, i64v) & (b)))

/* ---- What differs by instruction set --------------------------------------------------------- */

INLINE f32v choose(mask test, f32v a, f32v b)
{
#if defined(FOR_AVX2)
    return _mm256_blendv_ps(b, a, (f32v)test);
#else
    return (f32v)((test & (mask)a) | (~test & (mask)b));
#endif
}

/* These two give `a` if either is NaN. */
INLINE f32v at_least(f32v a, f32v bound)
{
#if defined(FOR_AVX512)
    return _mm512_max_ps(bound, a);
#elif defined(FOR_AVX2)
    return _mm256_max_ps(bound, a);
#else
    return choose(bound > a, bound, a);
#endif
}

INLINE f32v at_most(f32v a, f32v bound)
{
#if defined(FOR_AVX512)
    return _mm512_min_ps(bound, a);
#elif defined(FOR_AVX2)
    return _mm256_min_ps(bound, a);
#else
    return choose(bound < a, bound, a);
#endif
}

/* Never for a model's product and its sum, which round as it wrote them. */
INLINE f32v multiply_add(f32v a, f32v b, f32v c)
{
#if defined(FOR_AVX512)
    return _mm512_fmadd_ps(a, b, c);
#elif defined(FOR_AVX2)
    return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__) && LANES == 4
    return (f32v)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
#else
    return a * b + c;
#endif
}

/* The same with an exact product, on any CPU. */
INLINE f32v exact_multiply_add(f32v a, f32v b, f32v c)
{
#if defined(FEATURES) || (defined(__aarch64__) && LANES == 4)
    return multiply_add(a, b, c);
#else
    return CONVERT(CONVERT(a, doubles) * CONVERT(b, doubles) + CONVERT(c, doubles), f32v);
#endif
}

INLINE int any_lane(mask test)
{
    int32_t any = 0;

    for (int lane = 0; lane < LANES; lane++)
        any |= test[lane];
    return any != 0;
}

INLINE int any_exceeds(f32v x, float bound)
{
#if defined(FOR_AVX512)
    return _mm512_cmp_ps_mask(x, all(bound), _CMP_GT_OQ);
#elif defined(FOR_AVX2)
    return _mm256_movemask_ps((f32v)(x > bound));
#else
    return any_lane(x > bound);
#endif
}

INLINE f32v square_root(f32v a)
{
#if defined(FOR_AVX512)
    return _mm512_sqrt_ps(a);
#elif defined(FOR_AVX2)
    return _mm256_sqrt_ps(a);
#elif defined(__aarch64__) && LANES == 4
    return (f32v)vsqrtq_f32((float32x4_t)a);
#else
    for (int lane = 0; lane < LANES; lane++)
        a[lane] = sqrtf(a[lane]);
    return a;
#endif
}

INLINE mask is_nan(f32v x)
{
    return x != x; /* NOLINT(misc-redundant-expression) */
}

INLINE f32v maximum(f32v a, f32v b)
{
    return choose(is_nan(b), b, at_least(a, b));
}

INLINE f32v minimum(f32v a, f32v b)
{
    return choose(is_nan(b), b, at_most(a, b));
}

/* ---- Loads and stores: `n` elements, `step` apart. Other lanes load as anything. ----------- */

#define BY_LANE(name, element, vector, widen, narrow)                                              \
    SELDOM void gather_##name(vector *to, const element *from, int64_t step, int n)                \
    {                                                                                              \
        for (int lane = 0; lane < n; lane++)                                                       \
            (*to)[lane] = widen from[lane * step];                                                 \
    }                                                                                              \
    SELDOM void scatter_##name(element *to, int64_t step, int n, const vector *from)               \
    {                                                                                              \
        for (int lane = 0; lane < n; lane++)                                                       \
            to[lane * step] = (element)(narrow(*from)[lane]);                                      \
    }

BY_LANE(f32, float, f32v, +, +)
BY_LANE(i64, int64_t, i64v, +, +)
BY_LANE(i32, int32_t, i64v, +, +)
BY_LANE(u8, uint8_t, f32v, +, +)
BY_LANE(bool, uint8_t, mask, -!!, -)

/* Neighbours. The other lanes are 0. */
INLINE f32v load_some(const float *from, int n)
{
#if defined(FOR_AVX512)
    return _mm512_maskz_loadu_ps((__mmask16)((1U << n) - 1), from);
#elif defined(FOR_AVX2)
    return _mm256_maskload_ps(from, (__m256i)first_lanes(n));
#else
    f32v loaded = {0};

    gather_f32(&loaded, from, 1, n);
    return loaded;
#endif
}

INLINE f32v load_f32(const float *from, int64_t step, int n)
{
    f32v loaded = {0};

    if (step == 0)
        return all(*from);
    if (step == 1 && n == LANES)
        return *(const unaligned *)from;
    if (n == LANES)
        return (f32v){EACH_LANE(ELEMENT, from)};
    if (step == 1)
        return load_some(from, n);
    gather_f32(&loaded, from, step, n);
    return loaded;
}

INLINE void store_f32(float *to, int64_t step, int n, f32v value)
{
    if (step == 0)
        *to = value[0];
    else if (step == 1 && n == LANES)
        *(unaligned *)to = value;
#if defined(FOR_AVX512)
    else if (step == 1)
        _mm512_mask_storeu_ps(to, (__mmask16)((1U << n) - 1), value);
#elif defined(FOR_AVX2)
    else if (step == 1)
        _mm256_maskstore_ps(to, (__m256i)first_lanes(n), value);
#endif
    else
        scatter_f32(to, step, n, &(f32v[]){value}[0]);
}

INLINE mask widen_bytes(const uint8_t *from)
{
#if defined(FOR_AVX512)
    return (mask)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
#elif defined(FOR_AVX2)
    return (mask)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
#else
    return (mask){EACH_LANE(NEIGHBOUR, from)};
#endif
}

INLINE f32v load_u8(const uint8_t *from, int64_t step, int n)
{
    f32v loaded = {0};

    if (step == 0)
        return all(*from);
    if (step == 1 && n == LANES)
        return CONVERT(widen_bytes(from), f32v);
    gather_u8(&loaded, from, step, n);
    return loaded;
}

INLINE void store_u8(uint8_t *to, int64_t step, int n, f32v value)
{
    bytes narrow = CONVERT(CONVERT(value, mask), bytes);

    if (step == 1 && n == LANES)
        memcpy(to, &narrow, LANES);
    else
        scatter_u8(to, step, n, &(f32v[]){value}[0]);
}

INLINE mask load_bool(const uint8_t *from, int64_t step, int n)
{
    mask loaded = {0};

    if (step == 0)
        return loaded - (*from != 0);
#if defined(FOR_AVX512)
    if (step == 1)
        return (mask)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8((__mmask16)((1U << n) - 1), from)) >
               0;
#elif defined(FOR_AVX2)
    if (step == 1 && n == LANES)
        return widen_bytes(from) > 0;
#endif
    gather_bool(&loaded, from, step, n);
    return loaded;
}

INLINE void store_bool(uint8_t *to, int64_t step, int n, mask value)
{
    bytes narrow = CONVERT(-value, bytes);

    if (step == 1 && n == LANES)
        memcpy(to, &narrow, LANES);
    else
        scatter_bool(to, step, n, &(mask[]){value}[0]);
}

#define LOAD_INTEGERS(name, from, step, n)                                                         \
    __extension__({                                                                                \
        i64v loaded = {0};                                                                         \
        if ((step) == 0)                                                                           \
            loaded += (int64_t)(from)[0];                                                          \
        else if ((step) == 1 && (n) == LANES)                                                      \
            loaded = (i64v){EACH_LANE(NEIGHBOUR, from)};                                           \
        else                                                                                       \
            gather_##name(&loaded, from, step, n);                                                 \
        loaded;                                                                                    \
    })
#define load_i64(from, step, n) LOAD_INTEGERS(i64, from, step, n)
#define load_i32(from, step, n) LOAD_INTEGERS(i32, from, step, n)
#define store_i64(to, step, n, value) scatter_i64(to, step, n, &(i64v[]){value}[0])
#define store_i32(to, step, n, value) scatter_i32(to, step, n, &(i64v[]){value}[0])
