/* What libFuzzer calls in a harness, and offers to it. */
#ifndef FP_TESTS_FUZZER_H
#define FP_TESTS_FUZZER_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *bytes, size_t size, const uint8_t *donor,
                                 size_t donor_size, uint8_t *result, size_t room, unsigned seed);

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

#endif
