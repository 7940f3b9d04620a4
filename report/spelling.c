#include "report/spelling.h"

const char *fp_spell(fp_speller *speller, fp_expr e)
{
    if (!fp_is_known(e))
        return NULL;

    uint32_t id = fp_pool_intern(speller->arena, &speller->seen, &e, sizeof e);

    if (id == speller->spellings.count) {
        fp_text text = {.arena = speller->arena};

        fp_expr_print(speller->exprs, e, FP_SPELL_PYTHON, &text);
        (void)FP_PUSH(speller->arena, &speller->spellings, fp_text_string(&text));
    }
    return speller->arena->failed ? NULL : speller->spellings.items[id];
}
