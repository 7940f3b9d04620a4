/* The input is a profile, telemetry, or a trace of the subject. */
#include "fuzzer.h"
#include "trial.h"

static void use_profile(trial *t, const fp_model *model, const char *path)
{
    const char *paths[] = {path, path, path};
    fp_profile_options files = {sizeof files, paths, 1, t->warnings};
    fp_format format = (fp_format)roll(t, FP_FORMAT_CSV + 1);
    fp_plan_options options = any_options(t);

    if (!reported(t, format, fp_profile_show(&files, format, &t->allocator, &t->sink, &t->error)))
        return;
    files.count += roll(t, 3);
    reported(t, FP_FORMAT_JSON, fp_profile_merge(&files, &t->allocator, &t->sink, &t->error));
    options.profiles = (fp_profile_choice){(fp_objective)roll(t, 2), paths, 1, FP_ANY_HARDWARE};
    /* The seeds' backend. */
    options.target = "ort";
    if (roll(t, 4) == 0)
        count_costs(t, model, &options);
    plan_and_fuse(t, model, &options);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *path = "input";
    fp_model *model;
    trial t;

    start_trial(&t, bytes, size);
    save_file(path, bytes, size);
    if (passed(&t, fp_model_open(SUBJECT, &t.allocator, &model, &t.error))) {
        fp_profile_options files = {sizeof files, &path, 1, t.warnings, .model = model};
        fp_status status = fp_profile_import(&files, &t.allocator, &t.sink, &t.error);

        if (status == FP_OK)
            save_file(path, t.text, t.length);
        reported(&t, FP_FORMAT_JSON, status);
        use_profile(&t, model, path);
        fp_model_free(model);
    }
    end_trial(&t);
    return 0;
}
