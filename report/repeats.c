/* Finds a model's layers by their work alone, since many exporters' names say nothing of them. */
#include "report/diagram.h"

enum { MAX_PERIOD = 256, FEWEST_FOLDED_ROWS = 3 };

/* The boxes of `model` that those of `row` are like, a bit for each; 0 unless each has its own. The
 * first layer often has more beside it than the others, such as the making of a mask. */
static uint64_t matches(const fp_diagram *diagram, const uint32_t *likeness, uint32_t model,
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
            return 0;
        taken |= 1ULL << i;
    }
    return taken;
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

        while (length < left && matches(diagram, likeness, first + length % period, first + length))
            length++;

        fp_repeat repeat = {first, period, length / period};

        if (folded_rows(repeat) > folded_rows(best))
            best = repeat;
    }
    return best;
}

static void mark_extras(fp_diagram *diagram, const uint32_t *likeness, fp_repeat repeat)
{
    for (uint32_t row = repeat.first_row; row < repeat.first_row + repeat.period; row++) {
        fp_ids boxes = fp_list(diagram->rows, row);
        uint64_t always = UINT64_MAX;

        for (uint32_t run = 1; run < repeat.count; run++)
            always &= matches(diagram, likeness, row, row + run * repeat.period);
        for (uint32_t i = 0; i < boxes.count; i++)
            diagram->boxes[boxes.items[i]].is_extra = !(always >> i & 1);
    }
}

fp_status fp_find_repeats(fp_diagram *diagram, const uint32_t *likeness, fp_arena *arena)
{
    for (uint32_t row = 0; row < diagram->row_count;) {
        fp_repeat repeat = longest_at(diagram, likeness, row);

        if (folded_rows(repeat) < FEWEST_FOLDED_ROWS) {
            row++;
            continue;
        }
        mark_extras(diagram, likeness, repeat);
        FP_TRY(FP_PUSH(arena, &diagram->repeats, repeat));
        row += repeat.period * repeat.count;
    }
    return FP_OK;
}
