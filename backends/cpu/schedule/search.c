/* Finds what a set of stores and reductions depends on. */
#include "backends/cpu/schedule/scheduler.h"

uint32_t fp_inputs_of(const fp_kernel *kernel, uint32_t value, uint32_t inputs[3 + FP_MAX_LOOPS])
{
    const fp_loop_value *v = &kernel->values.items[value];
    uint32_t count = 0;

    for (; count < 3 && v->operands[count] != FP_NONE; count++)
        inputs[count] = v->operands[count];
    for (uint32_t i = 0; v->access.at && i < v->access.at->count; i++) {
        const fp_variable *variable = &kernel->variables.items[v->access.at->strides[i].variable];

        if (variable->role == FP_VARIABLE_GATHERED)
            inputs[count++] = variable->place;
    }
    return count;
}

uint32_t fp_operand_of(const fp_scheduler *s, fp_target_of_sweep target)
{
    return target.store ? target.value : s->kernel->values.items[target.value].operands[0];
}

bool fp_targets_of(fp_scheduler *s, fp_stores stores, fp_sweep_targets *targets)
{
    for (uint32_t i = 0; i < stores.count; i++) {
        fp_target_of_sweep target = {&stores.items[i], stores.items[i].value};

        if (!fp_has_room(s->kernel, FP_PUSH(s->kernel->arena, targets, target)))
            return false;
    }
    return true;
}

/* Values are listed after those that they read. */
static void visit(fp_scheduler *s, uint32_t id, uint32_t search, bool deep)
{
    fp_kernel *k = s->kernel;
    const fp_loop_value *value = &k->values.items[id];
    uint32_t inputs[3 + FP_MAX_LOOPS];

    if (s->states[id].visit == search)
        return;
    s->states[id].visit = search;
    for (uint32_t i = 0, count = fp_inputs_of(k, id, inputs); i < count; i++)
        if (deep || value->form != FP_VALUE_REDUCE)
            visit(s, inputs[i], search, deep);
    fp_has_room(k, FP_PUSH(k->arena, &s->found, id));
    if (value->access.at) {
        fp_access access = value->access;

        if (value->form == FP_VALUE_IOTA)
            access.buffer = FP_NONE;
        fp_has_room(k, FP_PUSH(k->arena, &s->accesses, access));
    }
}

void fp_search(fp_scheduler *s, const fp_sweep_targets *targets, bool deep)
{
    fp_kernel *k = s->kernel;
    uint32_t search = ++s->clock;

    s->found.count = s->accesses.count = 0;
    for (uint32_t i = 0; i < targets->count; i++)
        if (targets->items[i].store)
            fp_has_room(k, FP_PUSH(k->arena, &s->accesses, targets->items[i].store->access));
    s->store_count = s->accesses.count;
    for (uint32_t i = 0; i < targets->count; i++)
        visit(s, fp_operand_of(s, targets->items[i]), search, deep);
}

bool fp_search_stores(fp_scheduler *s, fp_stores stores)
{
    fp_sweep_targets targets = {0};

    if (fp_targets_of(s, stores, &targets))
        fp_search(s, &targets, true);
    return !s->kernel->obstacle;
}
