/* The input is the memo's file, with prices of the subject. */
#include <sys/stat.h>

#include <xxhash.h>

#include "fuzzer.h"
#include "trial.h"

enum { WORD = 8, CHECKSUM_SIZE = 2 * WORD };

static void put_word(uint8_t *at, uint64_t word)
{
    for (int i = 0; i < WORD; i++)
        at[i] = (uint8_t)(word >> 8 * i);
}

/* Mends the checksum, mostly, or no change would get past it. Half the time the size stays, so that
 * the keys do. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed)
{
    if (seed % 2 && size > CHECKSUM_SIZE)
        LLVMFuzzerMutate(bytes + seed / 2 % (size - WORD) / WORD * WORD, WORD, WORD);
    else
        size = LLVMFuzzerMutate(bytes, size, room);
    if (size >= CHECKSUM_SIZE && seed % 17 != 0) {
        XXH128_hash_t checksum = XXH3_128bits(bytes, size - CHECKSUM_SIZE);

        put_word(bytes + size - CHECKSUM_SIZE, checksum.low64);
        put_word(bytes + size - WORD, checksum.high64);
    }
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fp_model *model;
    trial t;

    start_trial(&t, bytes, size);
    mkdir("cache", 0777);
    save_file("cache/prices", bytes, size);
    if (passed(&t, fp_model_open(SUBJECT, &t.allocator, &model, &t.error))) {
        fp_plan_options options = any_options(&t);

        options.cache = "cache";
        plan_and_fuse(&t, model, &options);
        fp_model_free(model);
    }
    end_trial(&t);
    return 0;
}
