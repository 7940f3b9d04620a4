/* The input is a model, as ONNX or in the text IR. */
#include "fuzzer.h"
#include "trial.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fp_model *model;
    trial t;

    start_trial(&t, bytes, size);
    if (passed(&t, fp_model_open_bytes(bytes, size, &t.allocator, &model, &t.error))) {
        fp_plan_options options = any_options(&t);

        if (roll(&t, 2))
            count_costs(&t, model, &options);
        plan_and_fuse(&t, model, &options);
        fp_model_free(model);
    }
    end_trial(&t);
    return 0;
}
