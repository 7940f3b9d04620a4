/* The bytes of the lasting memo. Every field is a little-endian 64-bit word:
 *
 *   magic, hash of the format and the cost model's version
 *   for each price, the most recently used first: key (2), flops, bytes, overhead, time,
 *     correction, sources, status
 *   XXH3-128 of all the above (2)
 */
#ifndef FP_FUSION_MEMO_FILE_H
#define FP_FUSION_MEMO_FILE_H

#include "fusion/memo.h"

enum { FP_MEMO_FILE_MAX_ENTRIES = FP_MEMO_DEFAULT_LIMIT / 2 };

size_t fp_memo_file_size(size_t entry_count);

/* Fills `bytes`, of fp_memo_file_size(memo->entries.count). */
void fp_memo_encode(const fp_memo *memo, const char *version, uint8_t *bytes);

/* Adds the prices to an empty memo, until it has `most`, without marking any as used. If the bytes
 * cannot be trusted it adds none, and `fault` says why. */
fp_status fp_memo_decode(fp_memo *memo, uint32_t most, const char *version, fp_blob file,
                         const char **fault);

#endif
