#include "fusion/pattern.h"

#include <string.h>

#include "fusion/plan.h"

const fp_pattern *const fp_patterns[FP_PATTERN_COUNT] = {
#define FP_PATTERN(name) &fp_pattern_##name,
#include "fusion/patterns.def"
#undef FP_PATTERN
};

bool fp_is_kind(const char *word)
{
    size_t length = strlen(word);
    bool names_an_op = false;
    fp_op op;

    for (const char *at = word; (at = strchr(at, '_'));) {
        at++;
        names_an_op |= (fp_op_parse(at, strlen(at), &op) && fp_op_is(op, FP_TRAIT_ACTIVATION)) ||
                       strcmp(at, "bias") == 0 || strcmp(at, "bn") == 0 ||
                       strcmp(at, "residual") == 0 || strcmp(at, "pad") == 0;
    }
    for (size_t p = 0; p < FP_PATTERN_COUNT; p++) {
        const char *name = fp_patterns[p]->name;
        size_t stem = strcspn(name, "_");

        if (fp_same_word(word, length, name) ||
            (names_an_op && strncmp(word, name, stem) == 0 && word[stem] == '_'))
            return true;
    }
    return fp_same_word(word, length, FP_GENERIC_KIND);
}

void fp_suggest_kinds(fp_suggestion *suggestion)
{
    fp_suggest(suggestion, FP_GENERIC_KIND);
    for (size_t p = 0; p < FP_PATTERN_COUNT; p++)
        fp_suggest(suggestion, fp_patterns[p]->name);
}
