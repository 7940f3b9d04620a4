#include "mutation.h"

#include <stdlib.h>
#include <string.h>

#include "fuzzer.h"

uint32_t below(unsigned *seed, size_t bound)
{
    return bound ? (uint32_t)(rand_r(seed) % bound) : 0;
}

int64_t edge_number(unsigned *seed)
{
    static const int shifts[] = {4, 8, 16, 20, 31, 32, 48, 62, 63};
    uint64_t power = UINT64_C(1) << shifts[below(seed, sizeof shifts / sizeof *shifts)];

    if (below(seed, 2))
        return (int64_t)below(seed, 24) - 4;
    power += below(seed, 3) - UINT64_C(1);
    return (int64_t)(below(seed, 4) ? power : -power);
}

void splice(draft *d, fp_blob old, fp_blob new)
{
    size_t at = (const uint8_t *)old.bytes - d->bytes, rest = d->size - at - old.size;
    uint8_t *copy = malloc(new.size + 1);

    if (copy && at + new.size + rest <= d->room) {
        memcpy(copy, new.bytes, new.size);
        memmove(d->bytes + at + new.size, d->bytes + at + old.size, rest);
        memcpy(d->bytes + at, copy, new.size);
        d->size = at + new.size + rest;
    }
    free(copy);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed)
{
    draft d = {bytes, size, room};

    if (size == 0 || below(&seed, 8) == 0)
        return LLVMFuzzerMutate(bytes, size, room);
    mutate(&d, (fp_blob){0}, &seed);
    return d.size;
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *bytes, size_t size, const uint8_t *donor,
                                 size_t donor_size, uint8_t *result, size_t room, unsigned seed)
{
    draft d = {result, size, room};

    if (size == 0 || size > room)
        return 0;
    memcpy(result, bytes, size);
    mutate(&d, (fp_blob){donor, donor_size}, &seed);
    return d.size;
}
