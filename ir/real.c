/* The C library converts digits exactly, but spells the decimal point as the locale does. So it is
 * only ever given, or asked for, digits and an exponent. */
#include "ir/real.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/quote.h"

/* No two doubles are told apart by a later digit than this. */
enum { MAX_DIGITS = 780, MAX_EXPONENT = 100000000 };

/* The integer `digits` times ten to the `exponent`. */
typedef struct {
    char digits[MAX_DIGITS + 32];
    int count;
    long long exponent;
} decimal;

static double to_double(decimal *number)
{
    snprintf(number->digits + number->count, 32, "0e%lld", number->exponent - 1);
    return strtod(number->digits, NULL);
}

static const char *read_digits(const char *at, const char *end, bool is_fraction, decimal *number)
{
    for (; at < end && fp_is_digit(*at); at++) {
        number->exponent += (number->count == MAX_DIGITS) - is_fraction;
        if (number->count < MAX_DIGITS && (number->count > 0 || *at != '0'))
            number->digits[number->count++] = *at;
    }
    return at;
}

static const char *skip_sign(const char *at, const char *end)
{
    return at + (at < end && (*at == '-' || *at == '+'));
}

static const char *read_exponent(const char *start, const char *end, decimal *number)
{
    if (start == end || (*start != 'e' && *start != 'E'))
        return start;

    const char *first = skip_sign(start + 1, end), *at = first;
    long long exponent = 0;

    for (; at < end && fp_is_digit(*at); at++)
        exponent = exponent < MAX_EXPONENT ? 10 * exponent + (*at - '0') : exponent;
    if (at == first)
        return start;
    number->exponent += start[1] == '-' ? -exponent : exponent;
    return at;
}

size_t fp_real_parse(const char *text, size_t size, double *value)
{
    const char *end = text + size, *first = skip_sign(text, end), *at = first;
    decimal number;

    number.count = 0;
    number.exponent = 0;
    if (end - at >= 3 && (fp_same_word(at, 3, "inf") || fp_same_word(at, 3, "nan"))) {
        *value = fp_same_word(at, 3, "inf") ? INFINITY : NAN;
        at += 3;
    } else {
        at = read_digits(at, end, false, &number);
        if (at < end && *at == '.')
            at = read_digits(at + 1, end, true, &number);
        if (at == first || (at == first + 1 && *first == '.'))
            return 0;
        at = read_exponent(at, end, &number);
        *value = to_double(&number);
        if (at < end && *at == 'f') {
            *value = fp_dtype_round(FP_DTYPE_F32, *value);
            at++;
        }
    }
    *value = *text == '-' ? -*value : *value;
    return (size_t)(at - text);
}

static void find_shortest(double magnitude, fp_dtype dtype, decimal *number)
{
    for (int count = 1; count <= DBL_DECIMAL_DIG; count++) {
        char printed[64];
        const char *at = printed;

        snprintf(printed, sizeof printed, "%.*e", count - 1, magnitude);
        for (number->count = 0; *at != 'e'; at++)
            if (fp_is_digit(*at))
                number->digits[number->count++] = *at;
        number->exponent = strtol(at + 1, NULL, 10) - (count - 1);
        if (fp_dtype_round(dtype, to_double(number)) == magnitude)
            return;
    }
}

void fp_real_print(double value, fp_dtype dtype, fp_text *out)
{
    static const char zeros[] = "0000000000";
    decimal number;

    fp_text_add(out, signbit(value) && !isnan(value) ? "-" : "");
    if (!isfinite(value)) {
        fp_text_add(out, isnan(value) ? "nan" : "inf");
        return;
    }
    find_shortest(fabs(value), dtype, &number);

    const char *digits = number.digits;
    int count = number.count, whole = count + (int)number.exponent;

    if (whole < -3 || whole > 10)
        fp_text_format(out, "%c%s%.*se%d", *digits, count > 1 ? "." : "", count - 1, digits + 1,
                       whole - 1);
    else if (whole <= 0)
        fp_text_format(out, "0.%.*s%.*s", -whole, zeros, count, digits);
    else if (whole >= count)
        fp_text_format(out, "%.*s%.*s.0", count, digits, whole - count, zeros);
    else
        fp_text_format(out, "%.*s.%.*s", whole, digits, count - whole, digits + whole);
}

void fp_real_print_tersely(double value, fp_text *out)
{
    decimal as_single, as_double;
    bool use_single = isfinite(value) && fp_dtype_round(FP_DTYPE_F32, value) == value;

    if (use_single) {
        find_shortest(fabs(value), FP_DTYPE_F32, &as_single);
        find_shortest(fabs(value), FP_DTYPE_F64, &as_double);
        use_single = as_single.count < as_double.count;
    }
    fp_real_print(value, use_single ? FP_DTYPE_F32 : FP_DTYPE_F64, out);
    fp_text_add(out, use_single ? "f" : "");
}
