/* Numbers for a person: three significant digits and a decimal prefix, whatever the locale. */
#ifndef FP_REPORT_UNITS_H
#define FP_REPORT_UNITS_H

#include <stdint.h>

/* Returned by value: `.text` lasts to the end of the statement. */
typedef struct {
    char text[48];
} fp_figure;

typedef fp_figure fp_unit(uint64_t amount);

fp_figure fp_in_flops(uint64_t amount);
fp_figure fp_in_bytes(uint64_t amount);
fp_figure fp_in_time(uint64_t picoseconds);
/* Such as 22.7 M. */
fp_figure fp_in_short(uint64_t amount);
/* Exact, such as 12,345. */
fp_figure fp_in_full(uint64_t amount);

/* "1 node", "2,000 nodes". */
fp_figure fp_so_many(uint64_t amount, const char *noun);
/* Such as ×12. */
fp_figure fp_times(uint64_t amount);
/* A percentage; empty when `whole` is 0. */
fp_figure fp_share(uint64_t part, uint64_t whole);
/* A signed percentage, or from 3× up a factor; empty when the two are equal. */
fp_figure fp_change(uint64_t before, uint64_t after);
/* Such as 1.25×. */
fp_figure fp_factor(uint64_t numerator, uint64_t denominator);

#endif
