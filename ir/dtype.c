#include "ir/dtype.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/text.h"

static const struct {
    const char *name;
    unsigned bits;
    fp_dtype_class class;
} dtypes[FP_DTYPE_COUNT] = {
#define FP_DTYPE(id, name, bits, class) {name, bits, FP_CLASS_##class},
#include "ir/dtypes.def"
#undef FP_DTYPE
};

const char *fp_dtype_name(fp_dtype dtype)
{
    return dtypes[dtype].name;
}

unsigned fp_dtype_bits(fp_dtype dtype)
{
    return dtypes[dtype].bits;
}

fp_dtype_class fp_dtype_class_of(fp_dtype dtype)
{
    return dtypes[dtype].class;
}

bool fp_dtype_is_float(fp_dtype dtype)
{
    return dtypes[dtype].class == FP_CLASS_FLOAT;
}

bool fp_dtype_is_integral(fp_dtype dtype)
{
    return dtypes[dtype].class != FP_CLASS_FLOAT && dtypes[dtype].class != FP_CLASS_OTHER;
}

bool fp_dtype_parse(const char *name, size_t length, fp_dtype *dtype)
{
    for (int i = 0; i < FP_DTYPE_COUNT; i++) {
        if (fp_same_word(name, length, dtypes[i].name)) {
            *dtype = (fp_dtype)i;
            return true;
        }
    }
    return false;
}

/* To `precision` significant bits, ties to even, with an IEEE format's exponent range. */
static double round_to_format(double value, int precision, int max_exponent)
{
    int exponent;

    if (!isfinite(value))
        return value;
    frexp(value, &exponent);

    int step = (exponent < 3 - max_exponent ? 3 - max_exponent : exponent) - precision;
    double rounded = ldexp(nearbyint(ldexp(value, -step)), step);

    return fabs(rounded) >= ldexp(1, max_exponent) ? copysign(INFINITY, value) : rounded;
}

double fp_dtype_round(fp_dtype dtype, double value)
{
    if (dtype == FP_DTYPE_F32)
        return round_to_format(value, FLT_MANT_DIG, FLT_MAX_EXP);
    if (dtype == FP_DTYPE_BF16)
        return round_to_format(value, 8, FLT_MAX_EXP);
    return dtype == FP_DTYPE_F16 ? round_to_format(value, 11, 16) : value;
}

/* Of a value that a half holds exactly. */
static uint64_t half_bits(double value)
{
    uint64_t sign = signbit(value) ? 0x8000 : 0;
    int exponent;
    double fraction = frexp(fabs(value), &exponent);

    if (!isfinite(value))
        return sign | (isnan(value) ? 0x7E00 : 0x7C00);
    if (value == 0 || exponent < -13)
        return sign | (uint64_t)ldexp(fabs(value), 24);
    return sign | (((uint64_t)(exponent + 13) << 10) + (uint64_t)ldexp(fraction, 11));
}

uint64_t fp_dtype_encode(fp_dtype dtype, double value)
{
    uint64_t bits;
    uint32_t single_bits;

    value = fp_dtype_round(dtype, value);
    memcpy(&bits, &value, sizeof bits);
    if (dtype == FP_DTYPE_F64)
        return bits;
    if (dtype == FP_DTYPE_F16)
        return half_bits(value);
    memcpy(&single_bits, &(float){(float)value}, sizeof single_bits);
    return dtype == FP_DTYPE_BF16 ? single_bits >> 16 : single_bits;
}

static uint64_t load_bits(const uint8_t *data, uint64_t index, unsigned bits)
{
    uint64_t value = 0;

    if (bits < 8)
        return (data[index * bits / 8] >> (index * bits % 8)) & ((1U << bits) - 1);
    for (unsigned byte = bits / 8; byte-- > 0;)
        value = value << 8 | data[index * (bits / 8) + byte];
    return value;
}

bool fp_dtype_load_int(fp_dtype dtype, const void *data, uint64_t index, int64_t *value)
{
    if (!fp_dtype_is_integral(dtype))
        return false;

    uint64_t bits = load_bits(data, index, dtypes[dtype].bits);
    uint64_t sign = dtypes[dtype].class == FP_CLASS_SIGNED ? 1ULL << (dtypes[dtype].bits - 1) : 0;

    *value = dtype == FP_DTYPE_BOOL ? bits != 0 : (int64_t)((bits ^ sign) - sign);
    return dtype != FP_DTYPE_U64 || *value >= 0;
}

static double half_to_double(uint64_t bits)
{
    int exponent = (int)(bits >> 10 & 31);
    double fraction = (double)(bits & 1023);
    double magnitude = exponent == 31  ? (fraction != 0 ? NAN : INFINITY)
                       : exponent == 0 ? ldexp(fraction, -24)
                                       : ldexp(1024 + fraction, exponent - 25);

    return bits >> 15 ? -magnitude : magnitude;
}

static double single_to_double(uint32_t bits)
{
    float single;

    memcpy(&single, &bits, sizeof single);
    return single;
}

bool fp_dtype_load_real(fp_dtype dtype, const void *data, uint64_t index, double *value)
{
    int64_t whole;

    if (dtype == FP_DTYPE_F32) {
        const uint8_t *bytes = (const uint8_t *)data + 4 * index;

        *value =
            single_to_double(bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24);
        return true;
    }
    if (fp_dtype_load_int(dtype, data, index, &whole)) {
        *value = (double)whole;
        return true;
    }
    if (!fp_dtype_is_float(dtype) || dtypes[dtype].bits < 16)
        return false;

    uint64_t bits = load_bits(data, index, dtypes[dtype].bits);

    if (dtype == FP_DTYPE_F64) {
        memcpy(value, &bits, sizeof *value);
    } else if (dtype == FP_DTYPE_F16) {
        *value = half_to_double(bits);
    } else {
        *value = single_to_double((uint32_t)bits << 16);
    }
    return true;
}

void fp_dtype_store_real(fp_dtype dtype, void *data, uint64_t index, double value)
{
    uint64_t bits = fp_dtype_encode(dtype, value), width = dtypes[dtype].bits / 8;

    for (uint64_t byte = 0; byte < width; byte++)
        ((uint8_t *)data)[index * width + byte] = (uint8_t)(bits >> 8 * byte);
}
