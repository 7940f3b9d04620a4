/* What the patterns for convolutions share. */
#ifndef FP_FUSION_PATTERNS_PADDED_WINDOW_H
#define FP_FUSION_PATTERNS_PADDED_WINDOW_H

#include "fusion/guard.h"

/* Moves `pad`, which makes the input of the sketched convolution or pooling, into the sketch's own
 * padding (L19). The new list is in m->ints. */
fp_refusal fp_absorb_pad(fp_match *m, fp_sketch *sketch, const fp_node *pad);

#endif
