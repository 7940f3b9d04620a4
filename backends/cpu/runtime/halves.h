/* f16 and bf16. A vector holds them as the f32 of the same value, so a cast to them rounds. */
typedef uint16_t u16v __attribute__((vector_size(2 * LANES)));

/* ---- Bits, `n` elements, `step` apart -------------------------------------------------------- */

BY_LANE(halves, uint16_t, u16v, +, +)

INLINE u16v load_halves(const uint16_t *from, int64_t step, int n)
{
    if (step == 0 || (step != 1 && n == LANES))
        return (u16v){EACH_LANE(ELEMENT, from)};
    if (n == LANES) {
        u16v whole;

        memcpy(&whole, from, sizeof whole);
        return whole;
    }
#if defined(FOR_AVX512)
    if (step == 1)
        return (u16v)_mm256_maskz_loadu_epi16((__mmask16)((1U << n) - 1), from);
#endif

    u16v part = {0};

    gather_halves(&part, from, step, n);
    return part;
}

INLINE void store_halves(uint16_t *to, int64_t step, int n, u16v bits)
{
    if (step == 0)
        *to = bits[0];
    else if (step == 1 && n == LANES)
        memcpy(to, &bits, sizeof bits);
#if defined(FOR_AVX512)
    else if (step == 1)
        _mm256_mask_storeu_epi16(to, (__mmask16)((1U << n) - 1), (__m256i)bits);
#endif
    else
        scatter_halves(to, step, n, &(u16v[]){bits}[0]);
}

/* GCC would convert each half of a vector apart. */
INLINE u32v widen_halves(u16v bits)
{
#if defined(FOR_AVX512)
    return (u32v)_mm512_cvtepu16_epi32((__m256i)bits);
#elif defined(FOR_AVX2)
    return (u32v)_mm256_cvtepu16_epi32((__m128i)bits);
#else
    return CONVERT(bits, u32v);
#endif
}

/* Of numbers under 2^16. */
INLINE u16v narrow_to_halves(u32v bits)
{
#if defined(FOR_AVX512)
    return (u16v)_mm512_cvtepi32_epi16((__m512i)bits);
#elif defined(FOR_AVX2)
    return (u16v)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)bits),
                                  _mm256_extracti128_si256((__m256i)bits, 1));
#else
    return CONVERT(bits, u16v);
#endif
}

/* ---- bf16: the upper half of an f32 ---------------------------------------------------------- */

INLINE f32v round_to_bf16(f32v x)
{
    /* A NaN becomes all ones: its payload may carry into its sign, or lie in the lower half. */
#if defined(FOR_AVX512)
    __mmask16 is_odd = _mm512_test_epi32_mask((__m512i)x, _mm512_set1_epi32(1 << 16));
    __m512i half =
        _mm512_mask_blend_epi32(is_odd, _mm512_set1_epi32(0x7fff), _mm512_set1_epi32(0x8000));
    u32v rounded = (u32v)_mm512_mask_add_epi32(
        _mm512_set1_epi32(-1), _mm512_cmp_ps_mask(x, x, _CMP_ORD_Q), (__m512i)x, half);
#else
    u32v rounded = ((u32v)x + 0x7fffU + ((u32v)x >> 16 & 1)) | (u32v)is_nan(x);
#endif

    return (f32v)(rounded & 0xffff0000U);
}

#define load_bf16(from, step, n) ((f32v)(widen_halves(load_halves(from, step, n)) << 16))
#define store_bf16(to, step, n, x) store_halves(to, step, n, narrow_to_halves((u32v)(x) >> 16))

/* ---- f16 ------------------------------------------------------------------------------------- */

INLINE f32v decode_f16(u16v bits)
{
#if defined(FOR_AVX512)
    return _mm512_cvtph_ps((__m256i)bits);
#elif defined(FOR_AVX2)
    return _mm256_cvtph_ps((__m128i)bits);
#elif defined(__aarch64__) && LANES == 4
    return (f32v)vcvt_f32_f16((float16x4_t)bits);
#else
    u32v wide = widen_halves(bits);
    mask size = (mask)wide & 0x7fff;
    /* The exponent's bias grows by 112, and that of Inf and NaN by as much again. */
    f32v normal = (f32v)((size << 13) + (112 << 23) + ((size >= 0x7c00) & (112 << 23)));

    return with_sign_of(choose(size < 0x400, CONVERT(size, f32v) * 0x1p-24F, normal),
                        (f32v)(wide << 16));
#endif
}

/* It rounds to the nearest, and ties to the even one. */
INLINE u16v encode_f16(f32v x)
{
#if defined(FOR_AVX512)
    return (u16v)_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(FOR_AVX2)
    return (u16v)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__aarch64__) && LANES == 4
    return (u16v)vcvt_f16_f32((float32x4_t)x);
#else
    f32v size = at_most(magnitude(x), all(65536));
    u32v bits = (u32v)size, normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    /* The last place of 0.5 is that of a subnormal f16, so adding one rounds to those. */
    u32v subnormal = (u32v)(size + 0.5F) - (u32v)all(0.5F);
    u32v code = (u32v)choose(size < 0x1p-14F, (f32v)subnormal, (f32v)normal);

    return narrow_to_halves(((code | (u32v)is_nan(x)) & 0x7fff) | ((u32v)x >> 16 & 0x8000));
#endif
}

#define round_to_f16(x) decode_f16(encode_f16(x))
#define load_f16(from, step, n) decode_f16(load_halves(from, step, n))
#define store_f16(to, step, n, x) store_halves(to, step, n, encode_f16(x))
