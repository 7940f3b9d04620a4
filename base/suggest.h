/* Finds the name that a mistyped word was probably meant to be. */
#ifndef FP_BASE_SUGGEST_H
#define FP_BASE_SUGGEST_H

#include <stddef.h>

enum { FP_MAX_SUGGESTION = 128 }; /* longer words are never compared */

typedef struct {
    const char *word;
    size_t length;
    const char *nearest; /* NULL while no candidate is near enough; the first wins a tie */
    size_t distance;
    char hint[FP_MAX_SUGGESTION + 24];
} fp_suggestion;

fp_suggestion fp_suggest_for(const char *word, size_t length);

/* Offers one candidate, which is borrowed. */
void fp_suggest(fp_suggestion *suggestion, const char *candidate);

/* The end of a message: "; did you mean 'name'?", or else `otherwise`. */
const char *fp_did_you_mean(fp_suggestion *suggestion, const char *otherwise);

#endif
