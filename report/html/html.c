/* A plan as one page. Whatever comes from the model is in one JSON document, which the scripts
 * only ever show as text. */
#include <string.h>

#include "report/html/data.h"
#include "report/html/page_text.h"

/* In JSON a < can only be within a string. Without it, no name can end the script element. */
static int embed(void *context, const char *bytes, size_t size)
{
    fp_stream *page = context;

    for (const char *bracket; (bracket = memchr(bytes, '<', size));) {
        size_t length = (size_t)(bracket - bytes);

        fp_text_append(&page->text, bytes, length);
        fp_text_add(&page->text, "\\u003c");
        bytes += length + 1;
        size -= length + 1;
    }
    fp_text_append(&page->text, bytes, size);
    fp_stream_drain(page);
    return 0;
}

/* Copies page.html up to a marker, and moves past that. */
static void copy_until(fp_stream *stream, const char **rest, const char *marker)
{
    const char *end = strstr(*rest, marker);

    fp_text_append(&stream->text, *rest, (size_t)(end - *rest));
    *rest = end + strlen(marker);
}

fp_status fp_report_plan_html(fp_stream *stream, const fp_plan *plan)
{
    const char *rest = FP_PAGE_HTML;
    fp_sink sink = {embed, stream};
    fp_stream data;

    copy_until(stream, &rest, "@STYLE@");
    fp_text_add(&stream->text, FP_PAGE_CSS);
    copy_until(stream, &rest, "@DATA@");
    fp_stream_open(&data, &stream->scratch.allocator, &sink);
    FP_TRY(fp_stream_close(&data, fp_write_page_data(&data, plan), NULL));
    copy_until(stream, &rest, "@SCRIPTS@");
    fp_text_add(&stream->text,
                FP_COMMON_JS FP_SUMMARY_JS FP_ROOFLINE_JS FP_GRAPH_JS FP_TABLE_JS FP_DETAILS_JS);
    fp_text_add(&stream->text, rest);
    return FP_OK;
}
