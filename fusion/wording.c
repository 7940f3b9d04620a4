/* Sentences about candidates, in the user's names. */
#include <inttypes.h>

#include "fusion/state.h"
#include "ir/operand.h"

enum { NAMES_SHOWN = 4 };

static const char *user_name(const fp_planner *planner, uint32_t node)
{
    return fp_node_title(planner->graph, node);
}

void fp_describe_nodes(const fp_planner *planner, fp_ids members, fp_text *out)
{
    uint32_t shown = members.count > NAMES_SHOWN ? NAMES_SHOWN - 1 : members.count;

    for (uint32_t i = 0; i < shown; i++)
        fp_text_format(out, "%s'%s'",
                       i == 0                   ? ""
                       : i + 1 == members.count ? " and "
                                                : ", ",
                       user_name(planner, members.items[members.count - 1 - i]));
    if (shown < members.count)
        fp_text_format(out, " and %u more", members.count - shown);
}

void fp_describe_refusal(const fp_planner *planner, fp_refusal refusal, fp_text *out)
{
    if (refusal.tensor != FP_NONE) {
        const fp_tensor *tensor = &planner->graph->tensors.items[refusal.tensor];
        double value;

        if (*tensor->name)
            fp_text_format(out, "'%s' (", tensor->name);
        else
            fp_text_add(out, "a literal (");
        fp_type_print(planner->x, tensor->type, FP_SPELL_PYTHON, out);
        if (fp_known_real(planner->x, tensor, &value))
            fp_text_format(out, " = %.7g", value);
        fp_text_add(out, ") ");
    }
    fp_text_add(out, refusal.detail ? refusal.detail : fp_reason_meaning(refusal.reason));
}

static void add_nanoseconds(fp_text *out, uint64_t picoseconds)
{
    uint64_t tenths = picoseconds / 100 + (picoseconds % 100 >= 50);

    fp_text_format(out, "%" PRIu64 ".%u ns", tenths / 10, (unsigned)(tenths % 10));
}

static void describe_overlap(const fp_fusion_plan *plan, const fp_candidate *loser, fp_text *out)
{
    const fp_candidate *rival = NULL;
    uint32_t shared = 0;

    for (uint32_t m = 0; m < loser->member_count; m++) {
        uint32_t chosen = plan->chosen_of[loser->members[m]];

        if (!rival && chosen != FP_NONE)
            rival = &plan->candidates[chosen];
        shared += chosen != FP_NONE && rival == &plan->candidates[chosen];
    }
    if (!rival) {
        fp_text_add(out, plan->out_of_budget
                             ? "the search ran out of budget, or it would make a cycle with the "
                               "chosen fusions"
                             : "it would make a cycle with the chosen fusions");
        return;
    }
    fp_text_add(out, shared == loser->member_count ? "it lies within the " : "it overlaps the ");
    fp_text_add(out, rival->pinned ? "pinned " : "chosen ");
    fp_text_add(out, rival->kind);
    fp_text_add(out, " that ends at '");
    fp_text_add(out, user_name(plan->planner, rival->members[0]));
    fp_text_add(out, "'");
}

void fp_candidate_message(const fp_fusion_plan *plan, const fp_candidate *candidate, fp_text *out)
{
    if (candidate->refusal.reason == FP_REJECT_OVERLAP) {
        describe_overlap(plan, candidate, out);
    } else if (candidate->refusal.reason == FP_REJECT_NO_GAIN && !candidate->refusal.detail) {
        fp_text_add(out, "fused it would take ");
        add_nanoseconds(out, candidate->fused.time_ps);
        fp_text_add(out, ", and its parts take ");
        add_nanoseconds(out, fp_candidate_parts(plan, candidate).time_ps);
    } else if (candidate->refusal.reason == FP_ACCEPTED) {
        fp_text_add(out, "it is legal, and faster than its parts");
    } else {
        fp_describe_refusal(plan->planner, candidate->refusal, out);
    }
}
