/* Plans each tests/golden/NAME.fp and compares the result with NAME.plan. A first line
 * `# kernels: "softmax": {}` replaces the kernels of `cpu`. FUSEPLAN_UPDATE_GOLDEN=1 rewrites the
 * plans; read the difference before committing it. */
#include "plans.h"

#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *read_file(fp_arena *arena, const char *path)
{
    fp_text text = {.arena = arena};
    FILE *file = fopen(path, "rb");
    char block[4096];

    assert_non_null(file);
    for (size_t size; (size = fread(block, 1, sizeof block, file)) > 0;)
        fp_text_append(&text, block, size);
    fclose(file);
    return fp_text_string(&text);
}

static void add_total(fp_text *out, const char *label, const fp_plan_total *total)
{
    fp_text_format(out,
                   "%s %u kernels, %" PRIu64 " FLOPs, %" PRIu64 " bytes, %" PRIu64 " ns overhead\n",
                   label, total->kernels, total->price.flops, total->price.bytes_moved,
                   total->price.overhead_ns);
}

static const char *target_for(fp_arena *arena, const char *text)
{
    static const char prefix[] = "# kernels: ";

    if (strncmp(text, prefix, strlen(prefix)) != 0)
        return NULL;
    text += strlen(prefix);
    return fp_arena_format(arena, TARGET_WITH("%.*s"), (int)strcspn(text, "\n"), text);
}

static void matches_its_plan(void **state)
{
    fp_arena arena = fp_arena_make(NULL);
    const char *path = *state, *text = read_file(&arena, path);
    const char *plan_path = fp_arena_format(&arena, "%.*splan", (int)strlen(path) - 2, path);
    fp_text found = {.arena = &arena};
    test_plan made;

    make_plan(&made, text, target_for(&arena, text));
    fp_text_format(&found, "fused:   %s\n", *fusions_of(&made) ? fusions_of(&made) : "nothing");
    if (*refusals_of(&made))
        fp_text_format(&found, "refused: %s\n", refusals_of(&made));
    add_total(&found, "before: ", &made.plan.before);
    add_total(&found, "after:  ", &made.plan.after);
    assert_int_equal(made.plan.lower_bound_ps, made.plan.after.price.time_ps);
    free_plan(&made);
    if (getenv("FUSEPLAN_UPDATE_GOLDEN")) {
        FILE *file = fopen(plan_path, "wb");

        assert_non_null(file);
        fputs(fp_text_string(&found), file);
        assert_int_equal(fclose(file), 0);
    }
    assert_string_equal(fp_text_string(&found), read_file(&arena, plan_path));
    fp_arena_free(&arena);
}

int main(void)
{
    glob_t graphs;

    if (glob("tests/golden/*.fp", 0, NULL, &graphs) != 0) {
        fputs("no golden graphs: run this from the top of the checkout\n", stderr);
        return 1;
    }

    fp_arena arena = fp_arena_make(NULL);
    struct CMUnitTest *tests = FP_NEW(&arena, struct CMUnitTest, graphs.gl_pathc);

    for (size_t i = 0; i < graphs.gl_pathc; i++)
        tests[i] = (struct CMUnitTest){graphs.gl_pathv[i], matches_its_plan,
                                       .initial_state = graphs.gl_pathv[i]};

    int failures = _cmocka_run_group_tests("golden", tests, graphs.gl_pathc, NULL, NULL);

    fp_arena_free(&arena);
    globfree(&graphs);
    return failures;
}
