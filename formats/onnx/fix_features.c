/* The operators for text and classical machine learning keep their tables in attributes. Of those,
 * the IR only needs the dtype and the number of columns of the result. */
#include "formats/onnx/attribute.h"
#include "formats/onnx/fixes.h"

/* 0 when the node has no such list. */
static int64_t length_of(onnx_node *node, const char *name)
{
    const onnx_attribute *list = fp_onnx_find_attribute(node, name);

    if (!list)
        return 0;
    if (list->type == ONNX_STRINGS)
        return (int64_t)fp_wire_count(list->message, ONNX_ATTRIBUTE_STRINGS);

    uint32_t tag = list->type == ONNX_FLOATS ? ONNX_ATTRIBUTE_FLOATS : ONNX_ATTRIBUTE_INTS;

    return (int64_t)fp_wire_list_count((fp_wire_list){list->message, tag});
}

static fp_status set_result(onnx_node *node, fp_dtype dtype, int64_t columns)
{
    node->params.features_params = (fp_features_params){dtype, columns};
    return FP_OK;
}

/* Without stop words it only changes case. */
fp_status fp_onnx_fix_string_normalizer(onnx_node *node)
{
    if (length_of(node, "stopwords") == 0)
        node->op = FP_OP_MAP_FEATURES;
    return FP_OK;
}

fp_status fp_onnx_fix_tf_idf(onnx_node *node)
{
    const onnx_attribute *attribute = fp_onnx_take(node, "ngram_indexes", ONNX_INTS);
    fp_ints columns = {0};
    int64_t last = -1;

    if (attribute)
        FP_TRY(fp_onnx_ints(node, attribute, &columns));
    for (size_t i = 0; i < columns.count; i++)
        if (columns.items[i] > last && columns.items[i] < INT64_MAX)
            last = columns.items[i];
    return set_result(node, FP_DTYPE_F32, last + 1);
}

fp_status fp_onnx_fix_label_encoder(onnx_node *node)
{
    const onnx_attribute *tensor = fp_onnx_take(node, "values_tensor", ONNX_TENSOR);
    fp_wire_field dtype;

    if (tensor && fp_wire_find(tensor->value.inner, ONNX_TENSOR_DATA_TYPE, &dtype))
        return set_result(node, fp_onnx_dtype(dtype.value), FP_UNSET);
    if (fp_onnx_find_attribute(node, "values_strings"))
        return set_result(node, FP_DTYPE_STRING, FP_UNSET);
    return set_result(node,
                      fp_onnx_find_attribute(node, "values_floats") ? FP_DTYPE_F32 : FP_DTYPE_I64,
                      FP_UNSET);
}

fp_status fp_onnx_fix_one_hot_encoder(onnx_node *node)
{
    return set_result(node, FP_DTYPE_F32,
                      length_of(node, "cats_int64s") + length_of(node, "cats_strings"));
}

fp_status fp_onnx_fix_regressor(onnx_node *node)
{
    return set_result(node, FP_DTYPE_F32,
                      fp_onnx_take_int(node, "n_targets", fp_onnx_take_int(node, "targets", 1)));
}

fp_status fp_onnx_fix_tree_ensemble(onnx_node *node)
{
    return set_result(node, FP_DTYPE_UNKNOWN, fp_onnx_take_int(node, "n_targets", FP_UNSET));
}

fp_status fp_onnx_fix_classifier(onnx_node *node)
{
    int64_t words = length_of(node, "classlabels_strings");
    int64_t classes =
        words + length_of(node, "classlabels_ints") + length_of(node, "classlabels_int64s");

    return set_result(node, words ? FP_DTYPE_STRING : FP_DTYPE_I64,
                      classes > 1 ? classes : FP_UNSET);
}

/* It has a score for each intercept, or two for a single one, whatever its labels are. */
fp_status fp_onnx_fix_linear_classifier(onnx_node *node)
{
    int64_t *columns = &node->params.features_params.columns;
    int64_t scores = length_of(node, "intercepts");

    FP_TRY(fp_onnx_fix_classifier(node));
    if (scores != *columns && !(scores == 1 && *columns == 2))
        *columns = FP_UNSET;
    return FP_OK;
}

/* Depending on its mode, it scores classes or pairs of them. */
fp_status fp_onnx_fix_svm_classifier(onnx_node *node)
{
    FP_TRY(fp_onnx_fix_classifier(node));
    node->params.features_params.columns = FP_UNSET;
    return FP_OK;
}
