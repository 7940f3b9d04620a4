// Single elements: their types, the primitives on them, and moving several at a time.
// Nothing is included, since NVRTC comes without the toolkit's headers.

#define INLINE __device__ __forceinline__

typedef float f32;
typedef double f64;
typedef int i32;
typedef long long i64;
typedef unsigned char flag;
struct f16 {
    unsigned short bits;
};
struct bf16 {
    unsigned short bits;
};

template <class To, class From> INLINE To same_bits(From from)
{
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

#ifdef __CUDACC__
INLINE unsigned short round_to_f16(float x)
{
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}

INLINE unsigned short round_to_bf16(float x)
{
    unsigned short bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}

INLINE float widen_f16(unsigned short bits)
{
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}
#endif

// ---- Casts ----

template <class T> INLINE T number(T x) { return x; }
INLINE i32 number(flag x) { return x != 0; }
INLINE f32 number(f16 x) { return widen_f16(x.bits); }
INLINE f32 number(bf16 x) { return same_bits<f32>((unsigned)x.bits << 16); }

template <class T, class From> INLINE void convert(T &to, From x) { to = (T)x; }
template <class From> INLINE void convert(f16 &to, From x) { to.bits = round_to_f16(x); }
template <class From> INLINE void convert(bf16 &to, From x) { to.bits = round_to_bf16(x); }

template <class T, class From> INLINE T do_cast(From x)
{
    T result;
    convert(result, number(x));
    return result;
}

// ---- Primitives. Integers wrap around. ----

#define ARITHMETIC(name, op)                                                                       \
    template <class T> INLINE T name(T a, T b) { return a op b; }                                  \
    INLINE i32 name(i32 a, i32 b) { return (unsigned)a op (unsigned)b; }                           \
    INLINE i64 name(i64 a, i64 b) { return (unsigned long long)a op (unsigned long long)b; }
ARITHMETIC(do_add, +)
ARITHMETIC(do_sub, -)
ARITHMETIC(do_mul, *)

#define FUNCTION(name, function)                                                                   \
    INLINE f32 name(f32 x) { return function##f(x); }                                              \
    INLINE f64 name(f64 x) { return function(x); }
FUNCTION(do_abs, fabs)
FUNCTION(do_sqrt, sqrt)
FUNCTION(do_round, rint)
FUNCTION(do_floor, floor)
FUNCTION(do_exp, exp)
FUNCTION(do_decay, exp)
FUNCTION(do_expm1, expm1)
FUNCTION(do_log, log)
FUNCTION(do_erf, erf)
FUNCTION(do_tanh, tanh)

// These are long, and a copy for each lane would take most of the time to compile.
inline __device__ __noinline__ f32 do_sin(f32 x) { return sinf(x); }
inline __device__ __noinline__ f32 do_cos(f32 x) { return cosf(x); }
inline __device__ __noinline__ f32 do_pow(f32 a, f32 b) { return powf(a, b); }

INLINE f32 do_mul_add(f32 a, f32 b, f32 c) { return fmaf(a, b, c); }
INLINE f32 do_sigmoid(f32 x) { return 1 / (1 + expf(-x)); }
INLINE f32 do_neg(f32 x) { return -x; }
template <class T> INLINE T do_neg(T x) { return do_sub(T(0), x); }
template <class T> INLINE T do_div(T a, T b) { return a / b; }
template <class T> INLINE T do_at_least(T a, T b) { return a < b ? b : a; }
template <class T> INLINE T do_at_most(T a, T b) { return a > b ? b : a; }
INLINE f32 do_maximum(f32 a, f32 b) { return a != a ? a : b != b ? b : fmaxf(a, b); }
INLINE f32 do_minimum(f32 a, f32 b) { return a != a ? a : b != b ? b : fminf(a, b); }
template <class T> INLINE flag do_lt(T a, T b) { return a < b; }
template <class T> INLINE flag do_le(T a, T b) { return a <= b; }
template <class T> INLINE flag do_eq(T a, T b) { return number(a) == number(b); }
template <class T> INLINE flag do_ne(T a, T b) { return number(a) != number(b); }
template <class T> INLINE T do_and(T a, T b) { return number(a) & number(b); }
template <class T> INLINE T do_or(T a, T b) { return number(a) | number(b); }
template <class T> INLINE T do_not(T x) { return ~x; }
INLINE flag do_not(flag x) { return !x; }
template <class T> INLINE T do_where(flag test, T a, T b) { return test ? a : b; }

// A bad index stops the kernel with a device-side assertion, as it does PyTorch's.
INLINE i64 checked_index(i64 index, i64 extent)
{
    if (index < -extent || index >= extent) {
        __assertfail("index out of range", "a kernel of fuseplan's", 0, "gather", 1);
        __trap();
    }
    return index < 0 ? index + extent : index;
}

// ---- Reductions ----

#define REDUCTION(name, first, joined, taken)                                                      \
    struct name {                                                                                  \
        static INLINE f32 start() { return first; }                                                \
        template <class T> static INLINE T join(T a, T b) { return joined; }                       \
        template <class T> static INLINE void take(T &a, T b) { a = taken; }                       \
    };
REDUCTION(reduce_sum, 0, a + b, a + b)
REDUCTION(reduce_squares, 0, a + b, a + b * b)
REDUCTION(reduce_product, 1, a * b, a * b)
REDUCTION(reduce_peak, same_bits<f32>(0xff800000), fmaxf(a, b), fmaxf(a, b))
REDUCTION(reduce_maximum, same_bits<f32>(0xff800000), do_maximum(a, b), do_maximum(a, b))
REDUCTION(reduce_minimum, same_bits<f32>(0x7f800000), do_minimum(a, b), do_minimum(a, b))

// ---- Memory. A thread has N neighbouring elements, its lanes. ----

#define UNROLL _Pragma("unroll")
#define EACH_OF(count) UNROLL for (int lane = 0; lane < (count); lane++)

template <int BYTES> struct alignas(BYTES) Piece {
    unsigned words[BYTES / 4];
};
template <> struct Piece<2> {
    unsigned short word;
};
template <> struct Piece<1> {
    unsigned char word;
};

// The bytes that one instruction moves.
template <bool IS_ALIGNED, class T, int N>
constexpr int piece_bytes = !IS_ALIGNED ? sizeof(T) : sizeof(T) * N < 16 ? sizeof(T) * N : 16;

template <bool IS_ALIGNED, class T, int N> INLINE void load(T (&lanes)[N], const T *from)
{
    typedef Piece<piece_bytes<IS_ALIGNED, T, N>> P;

    EACH_OF(int(sizeof lanes / sizeof(P))) {
        P piece = ((const P *)from)[lane];
        memcpy((char *)lanes + lane * sizeof piece, &piece, sizeof piece);
    }
}

template <bool IS_ALIGNED, int N, class T> INLINE void store(T *to, const T (&lanes)[N])
{
    typedef Piece<piece_bytes<IS_ALIGNED, T, N>> P;

    EACH_OF(int(sizeof lanes / sizeof(P))) {
        P piece;
        memcpy(&piece, (const char *)lanes + lane * sizeof piece, sizeof piece);
        ((P *)to)[lane] = piece;
    }
}

template <bool IS_ALIGNED, int N, class T> INLINE void store(T *to, T value)
{
    T lanes[N];

    EACH_OF(N) lanes[lane] = value;
    store<IS_ALIGNED, N>(to, lanes);
}
