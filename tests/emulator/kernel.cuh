// What CUDA gives a kernel, for the host's C++ compiler. emulator.c runs each thread as a fibre.

#define __global__
#define __device__
#define __shared__
#define __noinline__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct Position {
    unsigned x;
};

extern "C" {
extern Position threadIdx, blockIdx;
void emulator_barrier();
unsigned long long emulator_shuffle(unsigned long long bits, int lane_mask);
void emulator_wait();
[[noreturn]] void emulator_trap();

void *memcpy(void *, const void *, unsigned long) noexcept;
float fmaf(float, float, float) noexcept;
#define UNARY(name)                                                                                \
    float name##f(float) noexcept;                                                                 \
    double name(double) noexcept;
UNARY(fabs) UNARY(sqrt) UNARY(rint) UNARY(floor) UNARY(exp) UNARY(expm1) UNARY(log) UNARY(erf)
UNARY(tanh) UNARY(sin) UNARY(cos)
float powf(float, float) noexcept;
float fmaxf(float, float) noexcept;
float fminf(float, float) noexcept;
}

#define __syncthreads() emulator_barrier()
#define __assertfail(...) (void)0
#define __trap() emulator_trap()

#define wait_for_earlier_kernels() emulator_wait()

// It reads, so that AddressSanitizer sees the address.
inline void prefetch(const void *address)
{
    (void)*(const volatile char *)address;
}

template <class T> T __shfl_xor_sync(unsigned, T value, int lane_mask)
{
    unsigned long long bits = 0;

    memcpy(&bits, &value, sizeof value);
    bits = emulator_shuffle(bits, lane_mask);
    memcpy(&value, &bits, sizeof value);
    return value;
}

inline unsigned short round_to_f16(float x)
{
    return __builtin_bit_cast(unsigned short, (_Float16)x);
}

inline float widen_f16(unsigned short bits)
{
    return __builtin_bit_cast(_Float16, bits);
}

inline unsigned short round_to_bf16(float x)
{
    unsigned bits = __builtin_bit_cast(unsigned, x);

    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <class... Parameters> struct Call {
    template <class... Taken> Call(void (*kernel)(Parameters...), Taken... taken) { kernel(taken...); }
};

// Every parameter has 8 bytes. Braces take them from the left.
template <class... Parameters> int run_thread(void (*kernel)(Parameters...), const long long *words)
{
    static_assert(((sizeof(Parameters) == sizeof *words) && ...));
    if (words)
        Call<Parameters...>{kernel, (Parameters)*words++...};
    return sizeof...(Parameters);
}

// It follows the kernel's text. With no words, `thread` counts the parameters.
#define EXPORT_TO_EMULATOR(kernel)                                                                 \
    extern "C" int thread(const long long *words) { return run_thread(kernel, words); }            \
    extern "C" const unsigned block_threads = BLOCK, shared_bytes = sizeof shared_memory;
