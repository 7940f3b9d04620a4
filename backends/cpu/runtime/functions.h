/* Elementary functions on vectors. NaN, Inf and -0 give what they do in libm.
 *
 * The error bounds are in units in the last place, and tests/c/test_vector_math.c checks them. The
 * coefficients come from bench/kernels/coefficients.py. */

#define SIGN_BIT 0x80000000U
/* Adding this to a number under 2^22 rounds it, and leaves it as an integer in the low bits. */
#define ROUNDER 0x1.8p23F

INLINE f32v magnitude(f32v x)
{
    return (f32v)((u32v)x & ~SIGN_BIT);
}

INLINE f32v with_sign_of(f32v positive, f32v x)
{
    return (f32v)((u32v)positive | ((u32v)x & SIGN_BIT));
}

/* Halves go to the even neighbour. */
INLINE f32v nearest(f32v x)
{
    f32v size = magnitude(x);

    return choose(size < 0x1p23F, with_sign_of((size + 0x1p23F) - 0x1p23F, x), x);
}

INLINE f32v round_down(f32v x)
{
    f32v rounded = nearest(x);

    return choose(rounded > x, rounded - 1, rounded);
}

INLINE f32v polynomial(f32v x, int count, const float *coefficients)
{
    f32v sum = all(coefficients[count - 1]);

#pragma GCC unroll 8
    for (int i = count - 2; i >= 0; i--)
        sum = multiply_add(sum, x, all(coefficients[i]));
    return sum;
}

/* The lowest power comes first. */
#define POLYNOMIAL(x, ...)                                                                         \
    polynomial(x, sizeof((const float[]){__VA_ARGS__}) / sizeof(float),                            \
               (const float[]){__VA_ARGS__})

/* x is the result plus n log 2. The low bits of `*power` hold n + `bias`. */
INLINE f32v reduce_by_log2(f32v x, float bias, u32v *power)
{
    f32v shifted = multiply_add(x, all(1.44269502F), all(ROUNDER + bias));
    f32v n = shifted - (ROUNDER + bias);

    *power = (u32v)shifted;
    /* log 2 in two parts, the first so short that its product is exact. */
    return multiply_add(n, all(2.12194440e-4F), multiply_add(n, all(-0.693359375F), x));
}

/* exp(x) is the result times the float whose exponent is in the low bits of `*power`. A `shift`
 * moves that many powers of 2 from the one to the other, so that neither leaves the normal range.
 */
INLINE f32v exp_fraction(f32v x, int shift, u32v *power)
{
    f32v r = reduce_by_log2(x, (float)(127 + shift), power);
    float s = __builtin_ldexpf(1, -shift);

    return POLYNOMIAL(r, s, s * 0.999999702F, s * 0.499991477F, s * 0.166676372F, s * 0.0418980978F,
                      s * 0.00829028338F);
}

/* exp of a number that is at most 0. Within 3 units. */
INLINE f32v decay(f32v x)
{
    u32v power;
    f32v fraction = exp_fraction(x, 32, &power);

    return (f32v)((mask)(fraction * (f32v)(power << 23)) & ~(x < -104.0F));
}

/* Within 3 units. */
INLINE f32v vexp(f32v x)
{
    /* Working out a 0 by underflow takes some CPUs a hundred cycles. */
    mask vanishes = x < -104.0F;
    u32v power;
    f32v fraction = exp_fraction(at_most((f32v)((mask)x & ~vanishes), all(89)), 0, &power);
    /* In two steps, since the power alone may not be a float. */
    mask n = (mask)(power - (u32v)all(ROUNDER + 127)), half = n >> 1;
    f32v result =
        fraction * (f32v)((u32v)(half + 127) << 23) * (f32v)((u32v)(n - half + 127) << 23);

    return (f32v)((mask)result & ~vanishes);
}

/* exp(x) - 1, of a number that is at most 0. Within 2 units. The polynomial is Taylor's. */
INLINE f32v vexpm1(f32v x)
{
    u32v power;
    f32v r = reduce_by_log2(at_least(x, all(-20)), 127, &power), scale = (f32v)(power << 23);
    f32v tail = POLYNOMIAL(r, 1 / 2.0F, 1 / 6.0F, 1 / 24.0F, 1 / 120.0F, 1 / 720.0F, 1 / 5040.0F);

    return with_sign_of(magnitude(multiply_add(multiply_add(r * r, tail, r), scale, scale - 1)), x);
}

/* Within 4 units. As in PyTorch, it is 0 once exp(-x) overflows, below -88.7. */
INLINE f32v vsigmoid(f32v x)
{
    u32v power;
    f32v fraction = exp_fraction(-at_least(at_most(x, all(86)), all(-89)), -1, &power);

    return 1 / multiply_add(fraction, (f32v)(power << 23), all(1));
}

/* An odd function that rises to 1, and is 1 from `end` on. */
INLINE f32v saturated(f32v x, f32v ratio, float end)
{
    f32v size = magnitude(x);

    return with_sign_of(choose(size >= end, all(1), at_most(size * ratio, all(1))), x);
}

/* Within 7 units, and never past 1. */
INLINE f32v vtanh(f32v x)
{
    f32v t = x * x;
    f32v above = POLYNOMIAL(t, 1, 0.133839786F, 0.00349899451F, 2.06612367e-05F, 1.34197915e-08F);
    f32v below = POLYNOMIAL(t, 1, 0.46717301F, 0.0258901995F, 0.000329103583F, 7.80471623e-07F);

    return saturated(x, above / below, 9);
}

/* Within 12 units, and never past 1. */
INLINE f32v verf(f32v x)
{
    f32v t = x * x;
    f32v above =
        POLYNOMIAL(t, 1.12837923F, 0.305799097F, 0.0662661418F, 0.00817983784F, 0.00029235144F);
    f32v below = POLYNOMIAL(t, 1, 0.604335308F, 0.160204917F, 0.0239577591F, 0.00205698516F,
                            1.71461506e-05F);

    return saturated(x, above / below, 3.9F);
}

/* Within 3 units. With x = m 2^n and s = (m - 1) / (m + 1), log m is 2 artanh s. */
INLINE f32v vlog(f32v x)
{
    mask is_subnormal = x < 0x1p-126F;
    u32v normal = (u32v)choose(is_subnormal, x * 0x1p23F, x);
    mask power = (mask)(normal - (u32v)all(0.707106769F)) >> 23;
    f32v m = (f32v)(normal - ((u32v)power << 23)), n = CONVERT(power - (is_subnormal & 23), f32v);
    f32v s = (m - 1) / (m + 1);
    f32v of_m = s * POLYNOMIAL(s * s, 2, 2 / 3.0F, 2 / 5.0F, 2 / 7.0F, 2 / 9.0F);
    f32v result = multiply_add(n, all(0.693359375F), multiply_add(n, all(-2.12194440e-4F), of_m));

    result = choose(x < INFINITY, result, x);
    return choose(x == 0.0F, all(-INFINITY), choose(x < 0.0F, all(NAN), result));
}

/* Up to this angle, three floats hold enough of pi. */
#define FAR_ANGLE 0x1p20F

/* The sine of an angle that is not negative, plus that many quarter turns. The polynomials are
 * Taylor's. */
INLINE f32v turned_sine(f32v angle, unsigned quarters)
{
    f32v shifted = multiply_add(angle, all(0.636619747F), all(ROUNDER)), n = shifted - ROUNDER;
    f32v r = exact_multiply_add(n, all(-1.57079637F), angle);

    r = exact_multiply_add(n, all(4.37113883e-08F), r);
    r = exact_multiply_add(n, all(1.71512451e-15F), r);

    f32v t = r * r;
    f32v tail = POLYNOMIAL(t, -1 / 6.0F, 1 / 120.0F, -1 / 5040.0F, 1 / 362880.0F);
    f32v cosine =
        POLYNOMIAL(t, 1, -1 / 2.0F, 1 / 24.0F, -1 / 720.0F, 1 / 40320.0F, -1 / 3628800.0F);
    u32v quadrant = (u32v)shifted + quarters;
    f32v result = choose((mask)(quadrant << 31) >> 31, cosine, multiply_add(r * t, tail, r));

    return (f32v)((u32v)result ^ (quadrant << 30 & SIGN_BIT));
}

SELDOM __attribute__((cold)) f32v mend_far_lanes(f32v result, f32v x, float (*exact)(float))
{
    for (int lane = 0; lane < LANES; lane++)
        if (fabsf(x[lane]) > FAR_ANGLE)
            result[lane] = exact(x[lane]);
    return result;
}

/* These two are within 2 units, and never past 1. */
INLINE f32v vsin(f32v x)
{
    f32v result = (f32v)((u32v)turned_sine(magnitude(x), 0) ^ ((u32v)x & SIGN_BIT));

    return any_exceeds(magnitude(x), FAR_ANGLE) ? mend_far_lanes(result, x, sinf) : result;
}

INLINE f32v vcos(f32v x)
{
    f32v result = turned_sine(magnitude(x), 1);

    return any_exceeds(magnitude(x), FAR_ANGLE) ? mend_far_lanes(result, x, cosf) : result;
}

/* Of the first `n` lanes, by libm, as in the runtimes. The others repeat the first. */
INLINE f32v vpow(f32v base, f32v exponent, int n)
{
    f32v result = all(powf(base[0], exponent[0]));

    for (int lane = 1; lane < n; lane++)
        result[lane] = powf(base[lane], exponent[lane]);
    return result;
}

/* The same for a division of integers, towards 0. The least integer over -1 wraps around, where the
 * CPU's instruction would trap. */
SELDOM int divide_lanes(i64v *to, const i64v *dividends, const i64v *divisors, int n)
{
    i64v spread = *dividends | *divisors | (*divisors - 1);
    int64_t bits = 0;

    for (int lane = 0; lane < LANES; lane++)
        bits |= spread[lane];
    /* Positions are small and positive, and of those a division of doubles is exact enough. */
    if (bits >> 31 == 0) {
        doubles a = CONVERT(to_mask(*dividends), doubles), b = CONVERT(to_mask(*divisors), doubles);

        *to = CONVERT(to_mask(a / b), i64v);
        return DONE;
    }
    for (int lane = 0; lane < n; lane++) {
        int64_t a = (*dividends)[lane], b = (*divisors)[lane];

        if (b == 0)
            return BAD_DIVISOR;
        (*to)[lane] = b == -1 ? (int64_t) - (uint64_t)a : a / b;
    }
    for (int lane = n; lane < LANES; lane++)
        (*to)[lane] = (*to)[0];
    return DONE;
}

#define QUOTIENT(dividends, divisors, n)                                                           \
    __extension__({                                                                                \
        i64v quotients = {0};                                                                      \
        TRY(divide_lanes(&quotients, &(dividends), &(divisors), n));                               \
        quotients;                                                                                 \
    })
