#include "cli.h"

static fp_cost_options cost_options(const request *r)
{
    return (fp_cost_options){
        .size = sizeof(fp_cost_options),
        .target = r->target,
        .sizes = r->sizes,
        .profiles = r->profiles,
        .warnings = warning_sink(),
        .passes = &r->passes,
        .convention = r->convention,
    };
}

/* `aim` is the flag that chooses the default target. */
static fp_plan_options plan_options(const request *r, uint64_t aim)
{
    return (fp_plan_options){
        .size = sizeof(fp_plan_options),
        .target = r->target,
        .sizes = r->sizes,
        .profiles = r->profiles,
        .warnings = warning_sink(),
        .passes = &r->passes,
        .pins = r->pins.items,
        .pin_count = r->pins.count,
        .bans = r->bans.items,
        .ban_count = r->bans.count,
        .cache = r->cache,
        .strategy = r->strategy,
        .budget = r->budget,
        .flags = aim | (r->given & TAKES(CANDIDATES) ? FP_PLAN_ALL_CANDIDATES : 0) |
                 (r->given & TAKES(NO_MEMO) ? FP_PLAN_NO_MEMO : 0) |
                 (r->kernels ? FP_PLAN_GENERATE : 0),
    };
}

static fp_status write_plan(const fp_model *model, const request *r, const fp_sink *sink,
                            fp_error *error)
{
    fp_plan_options settings = plan_options(r, FP_PLAN_FASTEST);
    fp_plan *plan;

    if (r->range.name)
        return fp_write_sweep(model, &settings, &r->range, r->format, sink, error);

    fp_status status = fp_plan_create(model, &settings, &plan, error);

    if (status == FP_OK && r->operands.count > 1)
        status = fp_plan_explain(plan, r->operands.items[1], r->operands.items[2], r->format, sink,
                                 error);
    else if (status == FP_OK)
        status = fp_plan_write(plan, r->format, sink, error);
    fp_plan_free(plan);
    return status;
}

/* With nodes after the model, it explains them. */
static fp_status run_plan(const request *r, const fp_sink *sink, fp_error *error)
{
    fp_model *model;
    fp_status status = fp_model_open(r->operands.items[0], NULL, &model, error);

    if (status == FP_OK)
        status = write_plan(model, r, sink, error);
    fp_model_free(model);
    return status;
}

static fp_status save_model(const fp_model *fused, const fp_kernels *kernels, const request *r,
                            const fp_sink *sink, fp_error *error)
{
    fp_write_options settings = {sizeof settings, r->model_format, r->weights,
                                 warning_sink(),  kernels,         r->kernels};
    char source[PATH_MAX];

    if (r->given & TAKES(KEEP_SOURCE)) {
        name_source(r->kernels, source);
        settings.source_path = source;
    }
    if (r->output)
        return fp_model_save(fused, &settings, r->output, error);
    /* A failure to write must be known before the library is replaced. */
    if (kernels)
        setvbuf(stdout, NULL, _IONBF, 0);
    return finish_stdout(fp_model_write(fused, &settings, sink, error), error);
}

static fp_status write_fused(const fp_plan *plan, const request *r, const fp_sink *sink,
                             fp_error *error)
{
    fp_sink summary = stream_sink(stderr);
    fp_kernels *kernels = NULL;
    fp_model *fused;
    fp_status status = fp_plan_apply(plan, &fused, error);

    if (status == FP_OK && r->kernels)
        status = fp_kernels_create(plan, NULL, NULL, &kernels, error);
    if (status == FP_OK)
        status = save_model(fused, kernels, r, sink, error);
    fp_kernels_free(kernels);
    /* The model is written, whether or not anyone can be told. */
    if (status == FP_OK)
        (void)fp_plan_write_summary(plan, &summary, NULL);
    if (status == FP_OK && r->kernels && r->output)
        print_loading(r, stdout);
    fp_model_free(fused);
    return status;
}

static fp_status run_fuse(const request *r, const fp_sink *sink, fp_error *error)
{
    if (!(r->given & TAKES(OUTPUT)))
        return fail(
            error, FP_ERR_ARGUMENT,
            "`fuse` needs somewhere to write; add -o OUT.onnx, or -o - for standard output");

    fp_plan_options settings = plan_options(r, FP_PLAN_PORTABLE);
    fp_model *model = NULL;
    fp_plan *plan = NULL;
    fp_status status = check_kernel_options(r, error);

    if (status == FP_OK)
        status = fp_model_open(r->operands.items[0], NULL, &model, error);
    if (status == FP_OK)
        status = fp_plan_create(model, &settings, &plan, error);
    if (status == FP_OK)
        status = write_fused(plan, r, sink, error);
    fp_plan_free(plan);
    fp_model_free(model);
    return status;
}

static fp_status run_cost(const request *r, const fp_sink *sink, fp_error *error)
{
    fp_cost_options settings = cost_options(r);
    fp_model *model;
    fp_costs *costs = NULL;
    fp_status status = fp_model_open(r->operands.items[0], NULL, &model, error);

    if (status == FP_OK)
        status = fp_costs_create(model, &settings, &costs, error);
    if (status == FP_OK)
        status = fp_costs_write(costs, r->format, sink, error);
    fp_costs_free(costs);
    fp_model_free(model);
    return status;
}

static fp_status run_diff(const request *r, const fp_sink *sink, fp_error *error)
{
    fp_cost_options settings = cost_options(r);

    return fp_write_diff(r->operands.items[0], r->operands.items[1], &settings, r->format, NULL,
                         sink, error);
}

static fp_status run_formulas(const request *r, const fp_sink *sink, fp_error *error)
{
    return fp_write_formulas(r->convention, r->format, NULL, sink, error);
}

static fp_status run_targets(const request *r, const fp_sink *sink, fp_error *error)
{
    if (r->operands.count == 0)
        return fp_write_targets(r->format, NULL, sink, error);
    if (r->format > FP_FORMAT_JSON)
        return fail(error, FP_ERR_ARGUMENT, "a target is written as JSON only");
    return fp_write_target(r->operands.items[0], NULL, sink, error);
}

#define REPORTS (TAKES(FORMAT) | TAKES(OUTPUT))
#define PRICES                                                                                     \
    (TAKES(TARGET) | TAKES(PROFILE) | TAKES(OBJECTIVE) | TAKES(HARDWARE) | TAKES(DIM) |            \
     TAKES(SHAPE))
#define PASSES (TAKES(TIME_PASSES) | TAKES(DUMP_AFTER))
#define PLANS                                                                                      \
    (PRICES | TAKES(STRATEGY) | TAKES(PIN) | TAKES(BAN) | TAKES(CACHE) | TAKES(BUDGET) |           \
     TAKES(NO_MEMO) | TAKES(KERNELS) | PASSES)

const command commands[] = {
    {"plan", "MODEL", "Chooses the fusions, and shows the cost before and after.",
     "An unbound size is assumed: 1 on the first axis of an input, else 128.\n"
     "A decoder with a KV cache gets one new token after 128.\n"
     "With a range, as in --dim sequence=1..4096, it shows where the fusions change.\n"
     "A NODE is a node's name, the name of one of its outputs, or #ID.",
     1, 1, run_plan, REPORTS | PLANS | TAKES(CANDIDATES)},
    {"cost", "MODEL", "Counts FLOPs, bytes moved and memory, node by node.",
     "Sizes that are not bound stay symbolic. Text sums up; JSON and CSV list every node.", 1, 1,
     run_cost, REPORTS | PRICES | PASSES | TAKES(COUNT)},
    {"explain", "MODEL NODE [NODE]", "Says why a node, or a pair, is or is not fused.",
     "A NODE is a node's name, the name of one of its outputs, or #ID, its position from 0.\n"
     "An op type, such as MatMul, sums up all nodes of that type.\n"
     "The report is text or JSON.",
     2, 3, run_plan, REPORTS | PLANS},
    {"fuse", "MODEL -o OUT", "Writes the fused model.",
     "By default it writes only standard operators. For speed, see `tune` or --kernels.\n"
     "Sizes guide the costs as for `plan`, and the result still runs at any size.\n"
     "OUT is ONNX, or the text IR if it ends in .fp. It may be MODEL itself.",
     1, 1, run_fuse, REPORTS | PLANS | TAKES(WEIGHTS) | TAKES(KEEP_SOURCE), .writes_model = true},
    {"tune", "MODEL -o OUT", "Fuses by measurement, verifies, and reports the speed-up.",
     "It needs the Python package, ONNX Runtime and a C compiler. OUT is the original graph if\n"
     "nothing is faster. The kernels go to OUT with .so, unless --kernels names another file.",
     1, 1, NULL,
     TAKES(OUTPUT) | TAKES(DIM) | TAKES(SHAPE) | TAKES(INPUTS) | TAKES(THREADS) | TAKES(SECONDS) |
         TAKES(KERNELS) | TAKES(REPORT),
     .writes_model = true},
    {"verify", "A B", "Runs two models, compares them part by part, and times them.",
     "It needs the Python package and ONNX Runtime. Inputs are generated to suit their roles.\n"
     "The report is text or JSON. The exit status is 1 if the models differ.",
     2, 2, NULL,
     REPORTS | TAKES(DIM) | TAKES(SHAPE) | TAKES(INPUTS) | TAKES(SEED) | TAKES(TOLERANCE) |
         TAKES(RUNS) | TAKES(KERNELS)},
    {"diff", "A B", "Compares the costs of two models, or two saved plans.",
     "Models are compared by op type, with sizes assumed as for `plan`.\n"
     "Save a plan with `fuseplan plan MODEL -o A.json`. The report is text or JSON.",
     2, 2, run_diff, REPORTS | PRICES | TAKES(COUNT)},
    {"profile", "import|merge|show FILE...", "Makes, combines and shows measured profiles.",
     "import  sums up telemetry, or ONNX Runtime's trace and its --model, as a local profile.\n"
     "merge   combines profiles from many deployments as a community profile.\n"
     "show    lists a profile's times against the estimates of its target, or of --target.",
     2, SIZE_MAX, run_profile, REPORTS | TAKES(TARGET) | TAKES(HARDWARE) | TAKES(MODEL)},
    {"calibrate", "[MODEL] -o PROFILE", "Measures this machine's kernels, for --profile.",
     "It needs the Python package and ONNX Runtime, and PyTorch for --target torch or CUDA.\n"
     "With a model it times that model's nodes and candidates, else a spread of patterns.\n"
     "With --kernels, which here needs no file, it times generated kernels too, for target ort.\n"
     "When interrupted, it keeps what it has measured.",
     0, 1, NULL,
     TAKES(OUTPUT) | TAKES(TARGET) | TAKES(DIM) | TAKES(SHAPE) | TAKES(SECONDS) | TAKES(DEVICE) |
         TAKES(THREADS) | TAKES(KERNELS)},
    {"formulas", "", "Lists every op and its formula.",
     "Each formula is the real cost function, run on a sample node with symbolic sizes.", 0, 0,
     run_formulas, REPORTS | TAKES(COUNT)},
    {"targets", "[NAME]", "Lists the targets, or prints one as JSON.",
     "To describe your own device, edit that JSON and pass it as --target FILE.", 0, 1, run_targets,
     REPORTS},
    {0},
};
