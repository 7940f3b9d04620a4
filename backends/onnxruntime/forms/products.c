/* Gemm; and ONNX Runtime's FusedGemm and FusedMatMul. */
#include "backends/onnxruntime/forms/finder.h"

enum { OPTIONAL_C_OPSET = 11 };
enum { LEFT, RIGHT, BIAS, RESIDUAL };

static fp_refusal check_activation(const fp_form_finder *f, fp_op activation)
{
    if (activation == FP_OP_OPAQUE)
        return FP_ACCEPT;
    FP_REQUIRE(fp_check_microsoft(f));
    /* The kernel skips its activation when there is nothing to sum. */
    if (!fp_proves_le(f->x, FP_ONE, fp_elements(f->x, fp_seen_operand(f, RIGHT))))
        return FP_REFUSE(UNPROVEN_DIM, fp_proposed(f, RIGHT), "may be empty");
    if (activation == FP_OP_RELU || activation == FP_OP_TANH || activation == FP_OP_SIGMOID)
        return FP_ACCEPT;
    return FP_REFUSE(UNSUPPORTED, f->form->result,
                     "has an activation other than Relu, Tanh and Sigmoid");
}

/* Gemm has one addend, which comes before the activation. */
static fp_refusal give_addend(fp_form_finder *f, const fp_type *product)
{
    uint32_t bias = fp_proposed(f, BIAS);

    if (bias == FP_NONE) {
        fp_give_tensor(f, BIAS, fp_proposed(f, RESIDUAL), product);
        return FP_ACCEPT;
    }

    const fp_type *type = fp_own_type(f, bias);

    if (type->rank <= 1 || (type->rank == 2 && fp_seen_operand(f, LEFT)->rank == 2))
        fp_give_tensor(f, BIAS, bias, NULL);
    else if (fp_dims_product(f->x, type, 0, type->rank - 1) == FP_ONE)
        fp_give_tensor(f, BIAS, bias, fp_shaped(f, 1, &type->dims[type->rank - 1]));
    else
        return FP_REFUSE(BROADCAST, bias, "has several rows, which would not line up once folded");
    return FP_ACCEPT;
}

/* The left operand's batch axes fold into its rows (L9). */
static fp_refusal form_gemm(fp_form_finder *f, fp_matmul_params params, bool adds)
{
    const fp_type *left = fp_seen_operand(f, LEFT), *product = fp_seen_result(f);

    if (fp_seen_operand(f, RIGHT)->rank != 2)
        return FP_REFUSE(RANK, fp_proposed(f, RIGHT), "is not a matrix, as Gemm's operands are");
    if (left->rank < 1 || (left->rank != 2 && params.trans_a))
        return FP_REFUSE(RANK, fp_proposed(f, LEFT), "is not a matrix, as Gemm's operands are");
    if (!adds)
        FP_REQUIRE(fp_check_opset(f, OPTIONAL_C_OPSET));
    if (left->rank != 2) {
        fp_expr rows = fp_dims_product(f->x, left, 0, left->rank - 1);

        left = fp_shaped(f, 2, (fp_expr[]){rows, fp_dim(left, -1)});
        product = fp_shaped(f, 2, (fp_expr[]){rows, fp_dim(product, -1)});
    }
    if (fp_proposed(f, BIAS) == FP_NONE)
        params.beta = 1;
    params.activation_params = (fp_reals){0};
    fp_add_step(f, FP_OP_FUSED_LINEAR, &params, product);
    fp_give_tensor(f, LEFT, fp_proposed(f, LEFT), left);
    fp_give_tensor(f, RIGHT, fp_proposed(f, RIGHT), NULL);
    return give_addend(f, product);
}

static fp_refusal form_matmul(fp_form_finder *f, const fp_matmul_params *params)
{
    for (uint32_t slot = LEFT; slot <= RIGHT; slot++)
        if (fp_seen_operand(f, slot)->rank < 2)
            return FP_REFUSE(RANK, fp_proposed(f, slot), "is not known to be a stack of matrices");
    f->broadcasts_alike = true;
    fp_add_step(f, FP_OP_MATMUL, params, fp_seen_result(f));
    fp_give_tensor(f, LEFT, fp_proposed(f, LEFT), NULL);
    fp_give_tensor(f, RIGHT, fp_proposed(f, RIGHT), NULL);
    return FP_ACCEPT;
}

fp_refusal fp_form_product(fp_form_finder *f)
{
    const fp_matmul_params *params = f->node->params;
    bool has_bias = fp_proposed(f, BIAS) != FP_NONE;
    bool has_residual = fp_proposed(f, RESIDUAL) != FP_NONE;
    bool activates = params->activation != FP_OP_OPAQUE;
    bool are_matrices = fp_seen_operand(f, LEFT)->rank == 2 && fp_seen_operand(f, RIGHT)->rank == 2;

    if (params->trans_batch_a || params->trans_batch_b || (has_residual && (has_bias || activates)))
        return FP_IGNORE;
    FP_REQUIRE(fp_check_precision(f, FP_IEEE_FLOATS));
    FP_REQUIRE(check_activation(f, params->activation));
    if (has_bias || has_residual || activates || are_matrices || !f->microsoft)
        return form_gemm(f, *params, has_bias || has_residual || activates);
    FP_REQUIRE(fp_check_microsoft(f));
    return form_matmul(f, params);
}
