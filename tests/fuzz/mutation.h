/* Changes that keep an input's syntax, so that it reaches what lies behind the reader. */
#ifndef FP_TESTS_MUTATION_H
#define FP_TESTS_MUTATION_H

#include <stdbool.h>

#include "base/index.h"

typedef struct {
    uint8_t *bytes;
    size_t size, room;
} draft;

uint32_t below(unsigned *seed, size_t bound);
/* A small number, or one at which arithmetic tends to break. */
int64_t edge_number(unsigned *seed);
/* Replaces `old`, a part of the draft, unless the result has no room. `new` may be a part too. */
void splice(draft *d, fp_blob old, fp_blob new);

/* Each syntax has its own. `donor` is another input to take parts from, or empty. */
void mutate(draft *d, fp_blob donor, unsigned *seed);

#endif
