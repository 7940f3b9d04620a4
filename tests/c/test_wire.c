/* Protobuf's wire format. The byte strings follow the examples of its encoding guide. */
#include "formats/onnx/wire.h"
#include "support.h"

#define WIRE(bytes, fault) fp_wire_over((fp_blob){(bytes), sizeof(bytes) - 1}, fault)

static void reads_each_wire_type(void **state)
{
    (void)state;
    fp_wire_fault fault = {0};
    fp_wire message = WIRE("\x08\x96\x01"
                           "\x12\x07testing"
                           "\x1d\x00\x00\xc0\x3f"
                           "\x21\x01\x02\x03\x04\x05\x06\x07\x08"
                           "\xb8\x3e\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01",
                           &fault);
    fp_wire_field field;

    assert_true(fp_wire_next(&message, &field));
    assert_int_equal(field.tag, FP_WIRE_TAG(1, VARINT));
    assert_int_equal(field.value, 150);
    assert_true(fp_wire_next(&message, &field));
    assert_true(fp_blob_is(fp_wire_rest(field.inner), "testing"));
    assert_true(fp_wire_next(&message, &field));
    assert_true(fp_wire_float(field.value) == 1.5F);
    assert_true(fp_wire_next(&message, &field));
    assert_int_equal(field.value, 0x0807060504030201);
    assert_true(fp_wire_next(&message, &field));
    assert_int_equal(field.tag, FP_WIRE_TAG(999, VARINT));
    assert_true((int64_t)field.value == -2);
    assert_false(fp_wire_next(&message, &field));
    assert_null(fault.at);
}

static void the_last_field_counts_and_another_wire_type_is_unknown(void **state)
{
    (void)state;
    fp_wire_fault fault = {0};
    fp_wire message = WIRE("\x0a\x01x\x0a\x01y\x08\x05", &fault);

    assert_true(fp_blob_is(fp_wire_string(message, FP_WIRE_TAG(1, BYTES)), "y"));
    assert_int_equal(fp_wire_count(message, FP_WIRE_TAG(1, BYTES)), 2);
    assert_int_equal(fp_wire_string(message, FP_WIRE_TAG(2, BYTES)).size, 0);
}

static void a_list_may_mix_packed_and_single_numbers(void **state)
{
    (void)state;
    fp_wire_fault fault = {0};
    fp_wire_list list = {
        WIRE("\x30\x07\x32\x00\x08\x01\x32\x06\x03\x8e\x02\x9e\xa7\x05\x30\x00", &fault),
        FP_WIRE_TAG(6, VARINT),
    };
    const uint64_t expected[] = {7, 3, 270, 86942, 0};
    uint64_t value;

    assert_int_equal(fp_wire_list_count(list), FP_COUNT_OF(expected));
    for (size_t i = 0; i < FP_COUNT_OF(expected); i++) {
        assert_true(fp_wire_list_next(&list, &value));
        assert_int_equal(value, expected[i]);
    }
    assert_false(fp_wire_list_next(&list, &value));
    assert_null(fault.at);
}

static void running_out_is_told_from_other_damage(void **state)
{
    (void)state;
    static const struct {
        fp_blob bytes;
        bool runs_out;
    } cases[] = {
        {{"\x88", 1}, true},
        {{"\x08\x96", 2}, true},
        {{"\x12\x07test", 6}, true},
        {{"\x1d\x00\x00", 3}, true},
        {{"\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", 11}, true},
        {{"\x00\x01", 2}, false},
        {{"\x0b\x0c", 2}, false},
        {{"\x0f\x01", 2}, false},
        {{"\x88\x80\x80\x80\x10\x01", 6}, false},
        {{"\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", 12}, false},
    };

    for (size_t i = 0; i < FP_COUNT_OF(cases); i++) {
        fp_wire_fault fault = {0};
        fp_wire message = fp_wire_over(cases[i].bytes, &fault);
        fp_wire_field field;

        assert_false(fp_wire_next(&message, &field));
        assert_non_null(fault.at);
        assert_true(fault.limit == (cases[i].runs_out ? message.end : NULL));
        assert_false(fp_wire_next(&message, &field));
    }
}

static void fields_of_random_bytes_stay_inside_them(void **state)
{
    (void)state;
    fp_arena arena = fp_arena_make(NULL);
    uint64_t seed = 1;

    for (int round = 0; round < 5000; round++) {
        size_t size = 1 + random_below(&seed, 24);
        uint8_t *bytes = FP_NEW(&arena, uint8_t, size);
        fp_wire_fault fault = {0};

        assert_non_null(bytes);
        for (size_t i = 0; i < size; i++)
            bytes[i] = (uint8_t)random_below(&seed, i % 4 ? 20 : 256);

        fp_wire message = fp_wire_over((fp_blob){bytes, size}, &fault);

        assert_true(fp_wire_list_count((fp_wire_list){message, FP_WIRE_TAG(1, FIXED32)}) <=
                    size / 4);
        for (fp_wire_field field; fp_wire_next(&message, &field);)
            assert_true(bytes < field.inner.at && field.inner.end <= bytes + size);
        assert_true(message.at == bytes + size);
    }
    fp_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_each_wire_type),
        cmocka_unit_test(the_last_field_counts_and_another_wire_type_is_unknown),
        cmocka_unit_test(a_list_may_mix_packed_and_single_numbers),
        cmocka_unit_test(running_out_is_told_from_other_damage),
        cmocka_unit_test(fields_of_random_bytes_stay_inside_them),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
