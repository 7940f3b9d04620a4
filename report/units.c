#include "report/units.h"

#include <inttypes.h>
#include <stdio.h>

__extension__ typedef unsigned __int128 wide;

static uint64_t rounded_quotient(wide numerator, wide denominator)
{
    wide quotient = (numerator + denominator / 2) / denominator;

    return quotient > UINT64_MAX ? UINT64_MAX : (uint64_t)quotient;
}

/* `scaled` counts in units of ten to the minus `decimals`, which is at most 2. */
static fp_figure fixed_point(const char *prefix, uint64_t scaled, int decimals, const char *suffix)
{
    uint64_t one = decimals == 2 ? 100 : decimals == 1 ? 10 : 1;
    fp_figure figure;

    snprintf(figure.text, sizeof figure.text, "%s%" PRIu64 "%s%.*" PRIu64 "%s", prefix,
             scaled / one, decimals ? "." : "", decimals, scaled % one, suffix);
    return figure;
}

/* `units` rise by thousands, and end with NULL. */
static fp_figure scaled(uint64_t amount, const char *const *units)
{
    if (amount < 1000)
        return fixed_point("", amount, 0, units[0]);
    for (wide step = 10, digit = 0;; step *= 10, digit++) {
        uint64_t leading = rounded_quotient(amount, step);
        int decimals = 2 - (int)(digit % 3);
        const char *const *unit = &units[1 + digit / 3];

        if (leading < 1000 || (decimals == 0 && !unit[1]))
            return fixed_point("", leading, decimals, *unit);
    }
}

fp_figure fp_in_flops(uint64_t amount)
{
    return scaled(amount, (const char *const[]){" FLOP", " kFLOP", " MFLOP", " GFLOP", " TFLOP",
                                                " PFLOP", " EFLOP", NULL});
}

fp_figure fp_in_bytes(uint64_t amount)
{
    return scaled(amount,
                  (const char *const[]){" B", " kB", " MB", " GB", " TB", " PB", " EB", NULL});
}

fp_figure fp_in_time(uint64_t picoseconds)
{
    return scaled(picoseconds, (const char *const[]){picoseconds ? " ps" : " s", " ns", " µs",
                                                     " ms", " s", NULL});
}

fp_figure fp_in_short(uint64_t amount)
{
    return scaled(amount, (const char *const[]){"", " k", " M", " G", " T", NULL});
}

fp_figure fp_in_full(uint64_t amount)
{
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, amount);
    fp_figure figure = {{0}};

    for (int i = 0, length = 0; i < count; i++) {
        if (i > 0 && (count - i) % 3 == 0)
            figure.text[length++] = ',';
        figure.text[length++] = digits[i];
    }
    return figure;
}

fp_figure fp_so_many(uint64_t amount, const char *noun)
{
    fp_figure figure;

    snprintf(figure.text, sizeof figure.text, "%.26s %.19s%s", fp_in_full(amount).text, noun,
             amount == 1 ? "" : "s");
    return figure;
}

fp_figure fp_times(uint64_t amount)
{
    fp_figure figure;

    snprintf(figure.text, sizeof figure.text, "×%.26s", fp_in_full(amount).text);
    return figure;
}

static fp_figure percentage(const char *sign, uint64_t part, uint64_t whole)
{
    uint64_t tenths = rounded_quotient((wide)part * 1000, whole);

    return tenths == 0 && part > 0 ? (fp_figure){"~0%"} : fixed_point(sign, tenths, 1, "%");
}

fp_figure fp_share(uint64_t part, uint64_t whole)
{
    return whole ? percentage("", part, whole) : (fp_figure){""};
}

fp_figure fp_change(uint64_t before, uint64_t after)
{
    if (before == after)
        return (fp_figure){""};
    if (before == 0)
        return (fp_figure){"new"};
    if (after / 3 >= before)
        return fp_factor(after, before);
    return after > before ? percentage("+", after - before, before)
                          : percentage("-", before - after, before);
}

fp_figure fp_factor(uint64_t numerator, uint64_t denominator)
{
    if (denominator == 0)
        return (fp_figure){"∞×"};
    return fixed_point("", rounded_quotient((wide)numerator * 100, denominator), 2, "×");
}
