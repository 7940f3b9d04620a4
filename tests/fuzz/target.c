/* The input is a target, or a saved plan. */
#include "fuzzer.h"
#include "trial.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *path = "./input";
    fp_model *model;
    trial t;

    start_trial(&t, bytes, size);
    save_file(path, bytes, size);

    fp_format format = (fp_format)roll(&t, FP_FORMAT_JSON + 1);
    fp_plan_options options = any_options(&t);

    options.target = path;
    if (!reported(&t, FP_FORMAT_JSON, fp_write_target(path, &t.allocator, &t.sink, &t.error))) {
        reported(&t, format,
                 fp_write_diff("subject.plan.json", path, NULL, format, &t.allocator, &t.sink,
                               &t.error));
    } else if (passed(&t, fp_model_open(SUBJECT, &t.allocator, &model, &t.error))) {
        plan_and_fuse(&t, model, &options);
        fp_model_free(model);
    }
    end_trial(&t);
    return 0;
}
