/* Rules for operators that stand for a whole layer, or for a step of training. */
#include "ir/shape/rule.h"

void fp_shape_linear_attention(fp_site *s)
{
    enum { QUERY, KEY, VALUE, PAST };
    const fp_linear_attention_params *params = s->node->params;
    const fp_type *query = fp_in(s, QUERY);
    bool own_heads = params->v_num_heads > 0;
    fp_expr heads = fp_int(s->x, own_heads ? params->v_num_heads : params->kv_num_heads);
    fp_expr query_heads = fp_int(s->x, params->q_num_heads);
    fp_expr key_width = fp_floordiv(s->x, fp_dim(query, 2), query_heads);
    fp_expr value_width = fp_floordiv(s->x, fp_dim(fp_in(s, VALUE), 2), heads);
    fp_expr batch = fp_dim(query, 0), length = fp_dim(query, 1);
    fp_dtype state = fp_given(s, PAST) ? fp_in(s, PAST)->dtype : query->dtype;

    fp_in_rank(s, QUERY, 3, 3);
    fp_yield_dims(s, 0, query->dtype, batch, length,
                  fp_mul(s->x, own_heads ? heads : query_heads, value_width));
    fp_yield_dims(s, 1, state, batch, heads, key_width, value_width);
    fp_yield_dims(s, 2, state, batch, length, heads, key_width, value_width);
}

void fp_shape_embed_layer_norm(fp_site *s)
{
    enum { WORD_TABLE = 2 };
    const fp_type *tokens = fp_in(s, 0), *table = fp_in(s, WORD_TABLE);
    fp_expr batch = fp_dim(tokens, 0), length = fp_dim(tokens, 1);

    fp_in_rank(s, 0, 2, 2);
    fp_yield_dims(s, 0, table->dtype, batch, length, fp_dim(table, 1));
    fp_yield_dims(s, 1, FP_DTYPE_I32, batch);
    fp_yield_dims(s, 2, table->dtype, batch, length, fp_dim(table, 1));
}

void fp_shape_grouped_matmul(fp_site *s)
{
    enum { WEIGHTS = 1, GROUPS };
    bool transposed = ((const fp_matmul_params *)s->node->params)->trans_b;
    const fp_type *input = fp_in(s, 0), *weights = fp_in(s, WEIGHTS), *groups = fp_in(s, GROUPS);

    fp_in_rank(s, 0, 2, 2);
    fp_agree(s, fp_dim(input, 1), fp_dim(weights, transposed ? 2 : 1), "inner sizes");
    fp_yield_dims(s, 0, input->dtype,
                  fp_agree(s, fp_dim(input, 0), fp_dim(groups, 0), "numbers of rows"),
                  fp_dim(groups, 1), fp_dim(weights, transposed ? 1 : 2));
}

/* Every operand but the rate, the step and the gradients has a new value. */
void fp_shape_optimizer_step(fp_site *s)
{
    enum { FIRST_TENSOR = 2 };
    uint32_t outputs = s->node->output_count;

    if (s->node->operand_count <= FIRST_TENSOR + outputs) {
        fp_misfit(s, "it has no gradients");
        return;
    }

    uint32_t gradients = s->node->operand_count - FIRST_TENSOR - outputs;

    for (uint32_t i = 0; i < outputs; i++)
        fp_yield_operand(s, i, FIRST_TENSOR + i + (i < gradients ? 0 : gradients));
}
