#include "support.h"

#include <string.h>

#include "fusion/refusal.h"
#include "report/page.h"

static void figures_have_three_digits(void **state)
{
    (void)state;
    assert_string_equal(fp_in_bytes(999).text, "999 B");
    assert_string_equal(fp_in_bytes(1005).text, "1.01 kB");
    assert_string_equal(fp_in_bytes(9996).text, "10.0 kB");
    assert_string_equal(fp_in_bytes(999500).text, "1.00 MB");
    assert_string_equal(fp_in_flops(UINT64_MAX).text, "18.4 EFLOP");
    assert_string_equal(fp_in_time(0).text, "0 s");
    assert_string_equal(fp_in_time(123400000).text, "123 µs");
    assert_string_equal(fp_in_time(UINT64_MAX).text, "18446744 s");
    assert_string_equal(fp_in_full(1234567).text, "1,234,567");
    assert_string_equal(fp_so_many(1, "node").text, "1 node");
    assert_string_equal(fp_change(200, 50).text, "-75.0%");
    assert_string_equal(fp_change(2, 7).text, "3.50×");
    assert_string_equal(fp_change(1000000, 1000001).text, "~0%");
    assert_string_equal(fp_share(UINT64_MAX / 2, UINT64_MAX).text, "50.0%");
    assert_string_equal(fp_factor(21, 20).text, "1.05×");
}

static void every_reason_has_advice(void **state)
{
    (void)state;
    for (int reason = 0; reason < FP_REASON_COUNT; reason++) {
        const char *advice = fp_reason_advice(reason);

        assert_true(advice && strlen(advice) > strlen("Nothing."));
        assert_int_equal(advice[strlen(advice) - 1], '.');
    }
}

static void expect_text(fp_stream *stream, const char *expected)
{
    assert_string_equal(fp_text_string(&stream->text), expected);
    fp_arena_free(&stream->scratch);
}

static void times_are_exact(void **state)
{
    static const uint64_t times[] = {0, 1, 1050, 2000, UINT64_MAX};
    fp_stream stream;

    (void)state;
    fp_stream_open(&stream, NULL, NULL);
    for (size_t i = 0; i < FP_COUNT_OF(times); i++) {
        fp_text_add_nanoseconds(&stream.text, times[i]);
        fp_text_add(&stream.text, " ");
    }
    expect_text(&stream, "0 0.001 1.05 2 18446744073709551.615 ");
}

static void tables_align_characters_and_drop_empty_columns(void **state)
{
    fp_stream stream;
    fp_table table = {&stream, "lrrl"};

    (void)state;
    fp_stream_open(&stream, NULL, NULL);
    FP_ROW(&table, "name", "unused", "time", "note");
    FP_ROW(&table, "größe", "", "1 µs");
    FP_ROW(&table, "a\x1b", NULL, "10 ms", "x");
    fp_table_print(&table);
    expect_text(&stream, "  name    time  note\n"
                         "  größe   1 µs\n"
                         "  a\\x1b  10 ms  x\n");
}

static void wide_tables_are_cut_at_whole_terms_and_path_parts(void **state)
{
    fp_stream stream;
    fp_table table = {&stream, "me"};

    (void)state;
    fp_stream_open(&stream, NULL, NULL);
    FP_ROW(&table, "");
    FP_ROW(&table, "/model/language_model/encoder/layer.11/attention/self/query/MatMul",
           "1536*batch*sequence**2 + 21233664*batch*sequence + 768*batch + 12");
    fp_table_print(&table);
    expect_text(&stream, "  …/encoder/layer.11/attention/self/query/MatMul    "
                         "1536*batch*sequence**2 + …\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figures_have_three_digits),
        cmocka_unit_test(every_reason_has_advice),
        cmocka_unit_test(times_are_exact),
        cmocka_unit_test(tables_align_characters_and_drop_empty_columns),
        cmocka_unit_test(wide_tables_are_cut_at_whole_terms_and_path_parts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
