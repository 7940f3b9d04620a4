#include "base/json.h"

#include <string.h>

#include "base/text.h"

static bool ends_with(fp_blob text, const char *end)
{
    size_t length = strlen(end);

    return text.size >= length &&
           memcmp((const char *)text.bytes + text.size - length, end, length) == 0;
}

static bool closes_after_comma(fp_blob read)
{
    if (!ends_with(read, "}") && !ends_with(read, "]"))
        return false;
    do
        read.size--;
    while (ends_with(read, " ") || ends_with(read, "\t") || ends_with(read, "\r") ||
           ends_with(read, "\n"));
    return ends_with(read, ",");
}

/* What people and scripts write that JSON lacks. `read` ends with the token that was refused. */
static const char *habit_in(fp_blob read)
{
    static const char comment[] = "JSON has no comments", number[] = "a number must be finite",
                      quotes[] = "a string takes straight double quotes";
    static const struct {
        const char *token, *fault;
    } habits[] = {
        {"/", comment},
        {"#", comment},
        {"'", quotes},
        {"“", quotes},
        {"”", quotes},
        {"NaN", number},
        {"`", "a Markdown fence is left in"},
        {"Infinity", number},
        {"\xC2\xA0", "a no-break space stands for a space"},
    };

    for (size_t i = 0; i < FP_COUNT_OF(habits); i++)
        if (ends_with(read, habits[i].token))
            return habits[i].fault;
    return closes_after_comma(read) ? "a comma follows the last item" : NULL;
}

static const char *describe(const json_error_t *cause, fp_blob text)
{
    const char *habit = NULL;

    switch (json_error_code(cause)) {
    case json_error_stack_overflow:
        return "it nests too deeply";
    case json_error_invalid_utf8:
        return "the text is not in UTF-8";
    case json_error_premature_end_of_input:
        return "it ends too soon";
    case json_error_null_character:
    case json_error_null_byte_in_key:
        return "a string holds a NUL";
    case json_error_numeric_overflow:
        return "a number is too large";
    case json_error_end_of_input_expected:
        return "more text follows the value";
    case json_error_invalid_syntax:
        if (cause->position >= 0 && (size_t)cause->position <= text.size)
            habit = habit_in((fp_blob){text.bytes, (size_t)cause->position});
        return habit ? habit : cause->text;
    default:
        return cause->text;
    }
}

fp_status fp_parse_json(fp_blob text, size_t first_line, fp_json_mode mode, fp_parsed_json *parsed,
                        fp_error *fault)
{
    size_t flags = mode == FP_JSON_FIRST   ? JSON_DISABLE_EOF_CHECK
                   : mode == FP_JSON_WHOLE ? JSON_REJECT_DUPLICATES
                                           : 0;
    json_error_t cause;
    json_t *value = mode == FP_JSON_EXACT ? json_loadb(text.bytes, text.size, flags, &cause) : NULL;

    /* jansson's integers end at 2^63, and a count may not. */
    if (!value)
        value = json_loadb(text.bytes, text.size, flags | JSON_DECODE_INT_AS_REAL, &cause);
    *parsed = (fp_parsed_json){value, (size_t)cause.position};
    if (value)
        return FP_OK;
    if (json_error_code(&cause) == json_error_out_of_memory)
        return FP_ERR_NOMEM;
    return fp_fail(fault, FP_ERR_FORMAT, "line %zu, column %d is not valid JSON (%s)",
                   first_line + (size_t)(cause.line > 0 ? cause.line - 1 : 0), cause.column,
                   describe(&cause, text));
}

fp_status fp_utf8_text(fp_blob file, fp_blob *text, fp_error *fault)
{
    const char *bytes = file.bytes;
    size_t mark = fp_byte_order_mark(bytes, file.size);

    *text = (fp_blob){bytes + mark, file.size - mark};
    if (file.size >= 2 && (!memcmp(bytes, "\xFF\xFE", 2) || !memcmp(bytes, "\xFE\xFF", 2)))
        return fp_fail(fault, FP_ERR_FORMAT, "this file is in UTF-16; save it as UTF-8");
    return FP_OK;
}
