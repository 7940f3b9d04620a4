#ifndef FP_COST_DEVICE_READ_H
#define FP_COST_DEVICE_READ_H

#include "cost/device/device.h"
#include "cost/fields.h"

/* Reads the "device" of the target that `r` holds, whose rates are given. `*device` stays as it is
 * when there is none. */
fp_status fp_read_device_model(const fp_fields *r, double flops_per_ns, double bytes_per_ns,
                               const fp_device_model **device);

#endif
