/* A runtime that runs a generated kernel does not show the library that node's function. So the
 * node also has it as a model of its own, for backends/onnxruntime/runtime/fallback.h. */
#include <inttypes.h>
#include <stdio.h>

#include "formats/onnx/write/writer.h"

static void write_name(onnx_draft *out, uint32_t tag, char side, uint32_t position)
{
    char name[16];

    snprintf(name, sizeof name, "%c%" PRIu32, side, position);
    fp_draft_string(out, tag, name);
}

/* Of any shape. */
static void write_edges(onnx_draft *out, uint32_t tag, char side, const fp_graph *graph, fp_ids ids)
{
    for (uint32_t i = 0; i < ids.count; i++) {
        onnx_mark info = fp_draft_open(out, tag);

        write_name(out, ONNX_VALUE_NAME, side, i);

        onnx_mark type = fp_draft_open(out, ONNX_VALUE_TYPE);
        onnx_mark of_tensor = fp_draft_open(out, ONNX_TYPE_TENSOR);

        fp_draft_number(out, ONNX_TENSOR_TYPE_DTYPE,
                        graph->tensors.items[ids.items[i]].type->dtype);
        fp_draft_close(out, of_tensor);
        fp_draft_close(out, type);
        fp_draft_close(out, info);
    }
}

static void write_model(const onnx_writer *w, const onnx_block *block, const fp_node *call,
                        const onnx_new_function *function)
{
    onnx_draft *out = block->out;

    fp_draft_number(out, ONNX_MODEL_IR_VERSION, ONNX_IR_FUNCTIONS);

    onnx_mark graph = fp_draft_open(out, ONNX_MODEL_GRAPH);
    onnx_mark node = fp_draft_open(out, ONNX_GRAPH_NODE);

    for (uint32_t i = 0; i < call->operand_count; i++)
        write_name(out, ONNX_NODE_INPUT, 'i', i);
    for (uint32_t i = 0; i < call->output_count; i++)
        write_name(out, ONNX_NODE_OUTPUT, 'o', i);
    fp_draft_string(out, ONNX_NODE_OP_TYPE, function->name);
    fp_draft_string(out, ONNX_NODE_DOMAIN, function->domain);
    fp_draft_close(out, node);
    fp_draft_string(out, ONNX_GRAPH_NAME, ONNX_ORIGINAL);
    write_edges(out, ONNX_GRAPH_INPUT, 'i', block->graph,
                (fp_ids){call->inputs, call->operand_count});
    write_edges(out, ONNX_GRAPH_OUTPUT, 'o', block->graph,
                (fp_ids){call->outputs, call->output_count});
    fp_draft_close(out, graph);
    for (uint32_t i = 0; i < w->imports.count; i++)
        if (w->imports.items[i].is_new || w->imports.items[i].is_known ||
            fp_is_generated_domain(w->imports.items[i].domain))
            fp_onnx_write_import(out, ONNX_MODEL_OPSET_IMPORT, &w->imports.items[i]);
    fp_onnx_write_function(w, out, function);
}

void fp_onnx_write_original(const onnx_writer *w, const onnx_block *block, const fp_node *call,
                            const onnx_new_function *function)
{
    onnx_draft *out = block->out;
    onnx_mark attribute = fp_draft_open(out, ONNX_NODE_ATTRIBUTE);

    fp_draft_string(out, ONNX_ATTRIBUTE_NAME, ONNX_ORIGINAL);
    fp_draft_number(out, ONNX_ATTRIBUTE_TYPE, ONNX_TENSOR);

    onnx_mark tensor = fp_draft_open(out, ONNX_ATTRIBUTE_TENSOR);
    onnx_mark bytes = fp_draft_open(out, ONNX_TENSOR_RAW_DATA);

    write_model(w, block, call, function);

    uint64_t size = fp_draft_size(out) - bytes.size;

    fp_draft_close(out, bytes);
    fp_draft_number(out, ONNX_TENSOR_DIMS, size);
    fp_draft_number(out, ONNX_TENSOR_DATA_TYPE, FP_DTYPE_U8);
    fp_draft_close(out, tensor);
    fp_draft_close(out, attribute);
}
