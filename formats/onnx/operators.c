#include "formats/onnx/operators.h"

#include <string.h>

#include "formats/onnx/fixes.h"

static const onnx_operator operators[] = {
#define ROW(domain, name, since, ...) {#name, ONNX_DOMAIN_##domain, since, FP_OP_##__VA_ARGS__},
#define FIX(name) .fix = fp_onnx_fix_##name
#define READS(list) .attributes = (list)
#include "formats/onnx/operators.def"
};

fp_status fp_onnx_index_operators(onnx_reader *reader)
{
    FP_TRY(fp_index_reserve(&reader->scratch, &reader->operators, 2 * FP_COUNT_OF(operators)));
    for (uint32_t i = 0; i < FP_COUNT_OF(operators); i++)
        FP_TRY(fp_index_add(&reader->scratch, &reader->operators,
                            fp_hash(operators[i].name, strlen(operators[i].name)), i));
    return FP_OK;
}

const onnx_operator *fp_onnx_find_operator(const onnx_scope *scope, onnx_callee name)
{
    onnx_domain domain = fp_onnx_domain(name.domain);
    fp_probe probe = {.hash = fp_hash(name.type.bytes, name.type.size)};
    const onnx_operator *newest = NULL;

    if (domain == ONNX_DOMAIN_BLOCKED && !scope->reader->model->is_as_run)
        return NULL;
    for (uint32_t i; (i = fp_index_next(&scope->reader->operators, &probe)) != FP_NONE;) {
        const onnx_operator *row = &operators[i];

        if (row->domain == domain && row->since <= scope->opsets.version[domain] &&
            (!newest || row->since > newest->since) && fp_blob_is(name.type, row->name))
            newest = row;
    }
    return newest;
}
