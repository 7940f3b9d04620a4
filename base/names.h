/* Names in files that people edit. Letter case, padding and the kind of space do not count. */
#ifndef FP_BASE_NAMES_H
#define FP_BASE_NAMES_H

#include "base/text.h"

bool fp_same_name(const char *a, const char *b);

/* Appends the name without its padding, and with one space for each run of white space. */
void fp_text_add_tidy(fp_text *out, const char *name);
/* The same in lower case, so that names that are the same have equal bytes. */
void fp_text_add_folded(fp_text *out, const char *name);

#endif
