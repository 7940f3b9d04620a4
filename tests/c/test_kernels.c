/* Compiling kernels and saving them with their model, through the public API. */
#include "support.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    char folder[32], model[64], library[64];
    fp_model *fused;
    fp_plan *plan;
} fixture;

static fp_status plan_and_apply(const char *path, const fp_allocator *allocator, fixture *f)
{
    fp_plan_options options = {sizeof options, "ort", .flags = FP_PLAN_GENERATE};
    fp_model *model;
    fp_status status = fp_model_open(path, allocator, &model, NULL);

    f->plan = NULL;
    f->fused = NULL;
    if (status == FP_OK)
        status = fp_plan_create(model, &options, &f->plan, NULL);
    fp_model_free(model);
    return status == FP_OK ? fp_plan_apply(f->plan, &f->fused, NULL) : status;
}

/* One folder is for the outputs, the cache and the compiler. */
static int set_up(void **state)
{
    static fixture f;

    f = (fixture){"/tmp/fuseplan-XXXXXX"};
    assert_non_null(mkdtemp(f.folder));
    snprintf(f.model, sizeof f.model, "%s/m.onnx", f.folder);
    snprintf(f.library, sizeof f.library, "%s/m.so", f.folder);
    setenv("FUSEPLAN_KERNEL_CACHE", f.folder, 1);
    setenv("TMPDIR", f.folder, 1);
    setenv("FUSEPLAN_ISA", "baseline", 1);
    assert_ok(plan_and_apply("tests/formats/attention-loss.onnx", NULL, &f));
    *state = &f;
    return 0;
}

/* Anything else that was left keeps the folder from being removed. */
static int tear_down(void **state)
{
    fixture *f = *state;
    DIR *folder = opendir(f->folder);

    assert_non_null(folder);
    for (const struct dirent *file; (file = readdir(folder));)
        if (strstr(file->d_name, ".kernels"))
            unlinkat(dirfd(folder), file->d_name, 0);
    closedir(folder);
    unlink(f->model);
    unlink(f->library);
    fp_plan_free(f->plan);
    fp_model_free(f->fused);
    return rmdir(f->folder);
}

static fp_status compile_and_save(const fixture *f)
{
    fp_kernels *kernels;

    FP_TRY(fp_kernels_create(f->plan, NULL, NULL, &kernels, NULL));

    fp_write_options both = {sizeof both, .kernels = kernels, .library_path = f->library};
    fp_status status = fp_model_save(f->fused, &both, f->model, NULL);

    fp_kernels_free(kernels);
    return status;
}

static ino_t identity(const char *path)
{
    struct stat facts;

    assert_int_equal(stat(path, &facts), 0);
    return facts.st_ino;
}

static fp_status replace_pair(const fp_allocator *allocator, void *context)
{
    fixture f = *(const fixture *)context;
    ino_t model = identity(f.model), library = identity(f.library);
    fp_status status = plan_and_apply("tests/formats/layer.onnx", allocator, &f);

    if (status == FP_OK)
        status = compile_and_save(&f);
    fp_plan_free(f.plan);
    fp_model_free(f.fused);
    assert_int_equal(identity(f.model) != model, status == FP_OK);
    assert_true(status == FP_OK || identity(f.library) == library);
    return status;
}

static void running_out_of_memory_keeps_the_old_pair(void **state)
{
    assert_ok(compile_and_save(*state));
    fail_each_allocation(replace_pair, *state);
}

static void a_host_may_ignore_its_children(void **state)
{
    const fixture *f = *state;

    signal(SIGCHLD, SIG_IGN);
    assert_ok(compile_and_save(f));

    ino_t model = identity(f->model);

    assert_ok(compile_and_save(f));
    assert_int_not_equal(identity(f->model), model);
    signal(SIGCHLD, SIG_DFL);
}

static int is_second_call(void *calls)
{
    return ++*(int *)calls == 2;
}

static void compiling_can_be_stopped(void **state)
{
    const fixture *f = *state;
    fp_kernels *kernels;
    fp_error error;
    int calls = 0;

    assert_int_equal(fp_kernels_create(f->plan, is_second_call, &calls, &kernels, &error),
                     FP_ERR_COMPILER);
    assert_contains(error.message, "stopped");
    assert_null(kernels);
}

static void each_file_needs_a_path_of_its_own(void **state)
{
    const fixture *f = *state;
    fp_kernels *kernels;

    assert_ok(fp_kernels_create(f->plan, NULL, NULL, &kernels, NULL));

    const fp_write_options wrong[] = {
        {sizeof *wrong, .kernels = kernels},
        {sizeof *wrong, .library_path = f->library},
        {sizeof *wrong, .kernels = kernels, .library_path = f->model},
        {sizeof *wrong, .kernels = kernels, .library_path = f->library, .source_path = f->library},
    };

    for (size_t i = 0; i < FP_COUNT_OF(wrong); i++)
        assert_int_equal(fp_model_save(f->fused, &wrong[i], f->model, NULL), FP_ERR_ARGUMENT);
    assert_true(access(f->model, F_OK) != 0 && access(f->library, F_OK) != 0);
    fp_kernels_free(kernels);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(running_out_of_memory_keeps_the_old_pair, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_host_may_ignore_its_children, set_up, tear_down),
        cmocka_unit_test_setup_teardown(compiling_can_be_stopped, set_up, tear_down),
        cmocka_unit_test_setup_teardown(each_file_needs_a_path_of_its_own, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
