/* What vendor.def needs of cuda.h, under our own names. A test checks these too. */
#ifndef FP_BACKENDS_CUDA_VENDOR_H
#define FP_BACKENDS_CUDA_VENDOR_H

#include <stddef.h>
#include <stdint.h>

enum {
    FP_CUDA_ASSERTION = 710,
    FP_CUDA_CAPABILITY_MAJOR = 75,
    FP_CUDA_CAPABILITY_MINOR = 76,
    FP_CUDA_MAY_START_EARLY = 6, /* the attribute of a programmatic dependent launch */
};

typedef struct {
    int id;
    union {
        int flag;
        int64_t room[8];
    } value;
} fp_cuda_launch_attribute;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    fp_cuda_launch_attribute *attributes;
    unsigned attribute_count;
} fp_cuda_launch_config;

#endif
