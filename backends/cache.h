/* Keeps compiled libraries by the hash of what they were made from. It only ever saves time: an
 * entry that is damaged is made again, and a folder that cannot be used is done without. */
#ifndef FP_BACKENDS_CACHE_H
#define FP_BACKENDS_CACHE_H

#include "base/index.h"

/* The path for that recipe, in a folder that now exists; or NULL. */
const char *fp_cache_entry(fp_arena *arena, fp_blob recipe, const char *suffix);
bool fp_cache_load(fp_arena *arena, const char *entry, fp_blob *library);
/* At most `most` entries with its suffix are kept. */
void fp_cache_store(const char *entry, fp_blob library, size_t most);

#endif
