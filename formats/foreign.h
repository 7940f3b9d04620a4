/* Files that people give in place of a model. */
#ifndef FP_FORMATS_FOREIGN_H
#define FP_FORMATS_FOREIGN_H

#include "base/index.h"

/* What the file is and what to do instead, or NULL when it is none that we recognise. */
const char *fp_foreign_format(fp_blob file);

#endif
