#include "fusion/memo_file.h"

#include <string.h>

#include <xxhash.h>

enum { FORMAT = 2, WORD = 8, HEAD_SIZE = 2 * WORD, ENTRY_SIZE = 9 * WORD, TAIL_SIZE = 2 * WORD };

static const char magic[WORD] = "fprices";

static void put_word(uint8_t **at, uint64_t word)
{
    for (int i = 0; i < WORD; i++)
        *(*at)++ = (uint8_t)(word >> 8 * i);
}

static uint64_t get_word(const uint8_t *bytes, size_t index)
{
    uint64_t word = 0;

    for (int i = 0; i < WORD; i++)
        word |= (uint64_t)bytes[index * WORD + i] << 8 * i;
    return word;
}

static uint64_t hash_version(const char *version)
{
    return XXH3_64bits_withSeed(version, strlen(version), FORMAT);
}

size_t fp_memo_file_size(size_t entry_count)
{
    return HEAD_SIZE + entry_count * ENTRY_SIZE + TAIL_SIZE;
}

void fp_memo_encode(const fp_memo *memo, const char *version, uint8_t *bytes)
{
    uint8_t *at = bytes + WORD;

    memcpy(bytes, magic, WORD);
    put_word(&at, hash_version(version));
    for (uint32_t id = 0; id < memo->entries.count; id++) {
        const fp_memo_entry *entry = &memo->entries.items[id];

        put_word(&at, entry->key.low);
        put_word(&at, entry->key.high);
        put_word(&at, entry->record.fused.flops);
        put_word(&at, entry->record.fused.bytes_moved);
        put_word(&at, entry->record.fused.overhead_ns);
        put_word(&at, entry->record.fused.time_ps);
        put_word(&at, entry->record.fused.correction_ps);
        put_word(&at, entry->record.fused.sources);
        put_word(&at, entry->record.status);
    }

    XXH128_hash_t checksum = XXH3_128bits(bytes, at - bytes);

    put_word(&at, checksum.low64);
    put_word(&at, checksum.high64);
}

static const char *find_fault(const uint8_t *bytes, size_t size, const char *version)
{
    if (size < fp_memo_file_size(0) || memcmp(bytes, magic, WORD) != 0)
        return "it is damaged";

    const uint8_t *tail = bytes + size - TAIL_SIZE;
    XXH128_hash_t checksum = XXH3_128bits(bytes, size - TAIL_SIZE);

    if (checksum.low64 != get_word(tail, 0) || checksum.high64 != get_word(tail, 1))
        return "it is damaged";
    if (get_word(bytes, 1) != hash_version(version))
        return "another version of fuseplan wrote it";
    return (size - fp_memo_file_size(0)) % ENTRY_SIZE ? "it is damaged" : NULL;
}

fp_status fp_memo_decode(fp_memo *memo, uint32_t most, const char *version, fp_blob file,
                         const char **fault)
{
    *fault = find_fault(file.bytes, file.size, version);
    if (*fault)
        return FP_OK;
    for (size_t at = HEAD_SIZE; at < file.size - TAIL_SIZE && memo->entries.count < most;
         at += ENTRY_SIZE) {
        const uint8_t *words = (const uint8_t *)file.bytes + at;
        fp_memo_entry entry = {
            .key = {get_word(words, 0), get_word(words, 1)},
            .record.fused = {get_word(words, 2), get_word(words, 3), get_word(words, 4),
                             get_word(words, 5), get_word(words, 6), get_word(words, 7)},
            .record.status = (fp_cost_status)get_word(words, 8),
        };

        FP_TRY(fp_memo_add(memo, &entry));
    }
    return FP_OK;
}
