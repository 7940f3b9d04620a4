#include "fusion/pattern.h"

#include <string.h>

#include "fusion/plan.h"

const fp_pattern *const fp_patterns[FP_PATTERN_COUNT] = {
#define FP_PATTERN(name) &fp_pattern_##name,
#include "fusion/patterns.def"
#undef FP_PATTERN
};

/* The kinds that list their steps start with one of these. */
static const char *const stems[] = {"conv", "matmul", "bias"};
static const char *const steps[] = {"pad", "bias", "bn", "residual"};

static bool is_among(const char *word, size_t length, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fp_same_word(word, length, names[i]))
            return true;
    return false;
}

static bool is_step(const char *word, size_t length)
{
    fp_op op;

    return is_among(word, length, steps, FP_COUNT_OF(steps)) ||
           (fp_op_parse(word, length, &op) && fp_op_is(op, FP_TRAIT_ACTIVATION));
}

/* Whether `rest` is steps, each after an underscore. A step may hold one too: leaky_relu. */
static bool lists_steps(const char *rest)
{
    const char *step = rest + 1;

    for (const char *end = rest; *end;) {
        end += 1 + strcspn(end + 1, "_");
        if (!is_step(step, (size_t)(end - step)))
            continue;
        if (!*end)
            return true;
        step = end + 1;
    }
    return false;
}

bool fp_is_kind(const char *word)
{
    size_t length = strlen(word), stem = strcspn(word, "_");

    for (size_t p = 0; p < FP_PATTERN_COUNT; p++)
        if (fp_same_word(word, length, fp_patterns[p]->name))
            return true;
    return fp_same_word(word, length, FP_GENERIC_KIND) ||
           fp_same_word(word, length, FP_THIN_MATMUL_KIND) ||
           fp_same_word(word, length, FP_CONV_CHAIN_KIND) ||
           (is_among(word, stem, stems, FP_COUNT_OF(stems)) && lists_steps(word + stem));
}

void fp_suggest_kinds(fp_suggestion *suggestion)
{
    fp_suggest(suggestion, FP_GENERIC_KIND);
    fp_suggest(suggestion, FP_THIN_MATMUL_KIND);
    fp_suggest(suggestion, FP_CONV_CHAIN_KIND);
    for (size_t p = 0; p < FP_PATTERN_COUNT; p++)
        fp_suggest(suggestion, fp_patterns[p]->name);
}
