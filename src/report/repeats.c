/* Finds a model's layers by their work alone, since many exporters' names say nothing of them. */
#include "report/diagram.h"

enum { MAX_PERIOD = 256, FEWEST_FOLDED_ROWS = 3 };

/* Whether each box of `row` has its own like in `model`. The first layer of a model often has more
 * beside it than the others, such as the making of a mask. */
static bool follows(const fp_diagram *diagram, const uint32_t *likeness, uint32_t model,
                    uint32_t row)
{
    fp_ids offered = fp_list(diagram->rows, model), wanted = fp_list(diagram->rows, row);
    uint64_t taken = 0;

    for (uint32_t w = 0; w < wanted.count; w++) {
        uint32_t i = 0;

        while (i < offered.count &&
               (taken >> i & 1 || likeness[offered.items[i]] != likeness[wanted.items[w]]))
            i++;
        if (i == offered.count)
            return false;
        taken |= 1ULL << i;
    }
    return true;
}

static uint32_t folded_rows(fp_repeat repeat)
{
    return repeat.period * (repeat.count - 1);
}

static fp_repeat longest_at(const fp_diagram *diagram, const uint32_t *likeness, uint32_t first)
{
    fp_repeat best = {first, 1, 1};
    uint32_t left = diagram->row_count - first;

    for (uint32_t period = 1; period <= MAX_PERIOD && 2 * period <= left; period++) {
        uint32_t length = period;

        while (length < left && follows(diagram, likeness, first + length % period, first + length))
            length++;

        fp_repeat repeat = {first, period, length / period};

        if (folded_rows(repeat) > folded_rows(best))
            best = repeat;
    }
    return best;
}

fp_status fp_find_repeats(fp_diagram *diagram, const uint32_t *likeness, fp_arena *arena)
{
    for (uint32_t row = 0; row < diagram->row_count;) {
        fp_repeat repeat = longest_at(diagram, likeness, row);

        if (folded_rows(repeat) < FEWEST_FOLDED_ROWS) {
            row++;
            continue;
        }
        FP_TRY(FP_PUSH(arena, &diagram->repeats, repeat));
        row += repeat.period * repeat.count;
    }
    return FP_OK;
}
