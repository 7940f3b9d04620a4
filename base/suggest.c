#include "base/suggest.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/quote.h"

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool same_letter(char a, char b)
{
    return fp_lower_case(a) == fp_lower_case(b);
}

/* Insertions, deletions, replacements and swaps of neighbours; letter case is free. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t rows[3][FP_MAX_SUGGESTION + 1];

    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];

        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            row[j] = least(least(above[j], row[j - 1]) + 1,
                           above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                row[j] = least(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

fp_suggestion fp_suggest_for(const char *word, size_t length)
{
    return (fp_suggestion){.word = word, .length = length};
}

void fp_suggest(fp_suggestion *suggestion, const char *candidate)
{
    size_t length = strlen(candidate), shorter = least(length, suggestion->length);

    if (length == 0 || length > FP_MAX_SUGGESTION || suggestion->length > FP_MAX_SUGGESTION)
        return;

    size_t distance = edit_distance(suggestion->word, suggestion->length, candidate, length);
    /* One is the other with letters left out, as "seq" is of "sequence". */
    bool abbreviates = shorter >= 3 && distance == length + suggestion->length - 2 * shorter &&
                       same_letter(*suggestion->word, *candidate);
    bool near = abbreviates || distance <= (suggestion->length + 1) / 3;

    if (near && (!suggestion->nearest || distance < suggestion->distance)) {
        suggestion->nearest = candidate;
        suggestion->distance = distance;
    }
}

const char *fp_did_you_mean(fp_suggestion *suggestion, const char *otherwise)
{
    if (!suggestion->nearest)
        return otherwise;
    snprintf(suggestion->hint, sizeof suggestion->hint, "; did you mean '%s'?",
             suggestion->nearest);
    return suggestion->hint;
}
