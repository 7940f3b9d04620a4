/* Which machine a measurement is of. */
#ifndef FP_COST_PROFILE_HARDWARE_H
#define FP_COST_PROFILE_HARDWARE_H

#include "base/arena.h"

/* Fills the NULL fields. Without a device, that is this machine's processor and its architecture;
 * whatever else is not given is empty. */
fp_status fp_complete_hardware(fp_arena *arena, fp_hardware *hardware);

/* Whether a device's name has `words` in it, in any case: "H100" is in "NVIDIA H100 80GB HBM3", and
 * "A10" is not in "NVIDIA A100". */
bool fp_device_is_called(const char *device, const char *words);

#endif
