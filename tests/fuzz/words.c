/* Mutates the text IR and JSON: changes one word, or one line. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "mutation.h"

static int is_in_word(int byte)
{
    return isalnum(byte) || byte == '_' || byte == '.' || byte == '-';
}

static int is_in_line(int byte)
{
    return byte != '\n';
}

static int is_in_item(int byte)
{
    return byte != ',' && byte != '(' && byte != ')' && is_in_line(byte);
}

/* The run of such bytes around a random place, which may be empty. */
static fp_blob pick_run(fp_blob text, int (*belongs)(int), unsigned *seed)
{
    const uint8_t *bytes = text.bytes;
    size_t first = below(seed, text.size), end;

    while (first < text.size && !belongs(bytes[first]))
        first++;
    for (end = first; end < text.size && belongs(bytes[end]);)
        end++;
    while (first > 0 && belongs(bytes[first - 1]))
        first--;
    return (fp_blob){bytes + first, end - first};
}

static void change_number(draft *d, unsigned *seed)
{
    static const char *const reals[] = {"0.0", "1e-300", "1e300", "0.5", "1e19", "1e-9"};
    fp_blob old = pick_run((fp_blob){d->bytes, d->size}, isdigit, seed);
    char number[32];
    int size = below(seed, 8) ? snprintf(number, sizeof number, "%" PRId64, edge_number(seed))
                              : snprintf(number, sizeof number, "%s",
                                         reals[below(seed, sizeof reals / sizeof *reals)]);

    splice(d, old, (fp_blob){number, size});
}

void mutate(draft *d, fp_blob donor, unsigned *seed)
{
    static int (*const runs[])(int) = {is_in_word, is_in_word, is_in_word, is_in_item, is_in_line};
    int (*belongs)(int) = runs[below(seed, sizeof runs / sizeof *runs)];
    fp_blob own = {d->bytes, d->size}, old = pick_run(own, belongs, seed);
    fp_blob new = pick_run(donor.size ? donor : own, belongs, seed);
    uint32_t choice = below(seed, 8);

    if (donor.size == 0 && choice < 4) {
        change_number(d, seed);
    } else if (choice == 4 && belongs != is_in_word) {
        fp_blob before = {old.bytes, 0};

        splice(d, before, new);
        splice(d, (fp_blob){(const char *)old.bytes + (d->size - own.size), 0},
               (fp_blob){belongs == is_in_line ? "\n" : ",", 1});
    } else {
        splice(d, old, new);
    }
}
