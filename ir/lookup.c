#include "ir/lookup.h"

#include <string.h>

static bool is_named(const char *name, const char *word, size_t length)
{
    return length > 0 && strncmp(name, word, length) == 0 && name[length] == '\0';
}

static uint32_t read_id(const fp_graph *graph, const char *word, size_t length)
{
    uint64_t id = 0;

    if (length < 2 || word[0] != '#')
        return FP_NONE;
    for (size_t i = 1; i < length; i++) {
        if (word[i] < '0' || word[i] > '9' || id >= graph->nodes.count)
            return FP_NONE;
        id = 10 * id + (uint64_t)(word[i] - '0');
    }
    return id < graph->nodes.count ? (uint32_t)id : FP_NONE;
}

static const char ellipsis[] = "…";

/* Counts the nodes whose names end in the word, less an ellipsis at its start. */
static uint32_t count_endings(const fp_graph *graph, const char *word, size_t length,
                              uint32_t *first)
{
    size_t cut = strlen(ellipsis);
    uint32_t count = 0;

    if (length > cut && strncmp(word, ellipsis, cut) == 0) {
        word += cut;
        length -= cut;
    }
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const char *name = graph->nodes.items[n].name;

        if (strlen(name) >= length && is_named(name + strlen(name) - length, word, length) &&
            count++ == 0)
            *first = n;
    }
    return count;
}

uint32_t fp_find_node(const fp_graph *graph, const char *word, size_t length)
{
    uint32_t id = read_id(graph, word, length);

    for (uint32_t n = 0; id == FP_NONE && n < graph->nodes.count; n++)
        if (is_named(graph->nodes.items[n].name, word, length))
            id = n;
    for (uint32_t t = 0; id == FP_NONE && t < graph->tensors.count; t++)
        if (is_named(graph->tensors.items[t].name, word, length))
            id = graph->tensors.items[t].producer;
    /* A table cuts a long name at its start. */
    if (id == FP_NONE && strncmp(word, ellipsis, strlen(ellipsis)) == 0 &&
        count_endings(graph, word, length, &id) != 1)
        return FP_NONE;
    return id;
}

void fp_suggest_nodes(fp_suggestion *suggestion, const fp_graph *graph)
{
    for (uint32_t n = 0; n < graph->nodes.count; n++)
        if (*graph->nodes.items[n].name)
            fp_suggest(suggestion, graph->nodes.items[n].name);
    for (uint32_t t = 0; t < graph->tensors.count; t++)
        if (graph->tensors.items[t].producer != FP_NONE && *graph->tensors.items[t].name)
            fp_suggest(suggestion, graph->tensors.items[t].name);
}

static fp_status fail_lookup(const fp_graph *graph, fp_suggestion suggestion, const char *forms,
                             fp_error *error)
{
    const char *word = suggestion.word;
    int length = (int)suggestion.length;
    uint32_t first = FP_NONE, endings = count_endings(graph, word, suggestion.length, &first);

    if (length > 0 && strspn(word, "0123456789") == suggestion.length)
        return fp_fail(error, FP_ERR_ARGUMENT, "no node is called '%.*s'; for an id, write '#%.*s'",
                       length, word, length, word);
    if (endings > 0)
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "no node is called '%.*s'; that ends the name of %u, such as '%s' (#%u)",
                       length, word, endings, graph->nodes.items[first].name, first);
    fp_suggest_nodes(&suggestion, graph);
    return fp_fail(error, FP_ERR_ARGUMENT, "no node of the %u is called '%.*s'%s",
                   graph->nodes.count, length, word, fp_did_you_mean(&suggestion, forms));
}

fp_status fp_resolve_node(const fp_graph *graph, const char *word, size_t length, uint32_t *node,
                          fp_error *error)
{
    *node = fp_find_node(graph, word, length);
    if (*node != FP_NONE)
        return FP_OK;
    return fail_lookup(graph, fp_suggest_for(word, length),
                       "; give a node's name, one of its outputs, or #ID from #0", error);
}

bool fp_is_of_type(const fp_node *node, const char *type)
{
    size_t length = strlen(type);

    return length > 0 && (fp_same_word(type, length, node->label) ||
                          fp_same_word(type, length, fp_ops[node->op].name));
}

fp_status fp_resolve_node_or_type(const fp_graph *graph, const char *word, uint32_t *node,
                                  fp_error *error)
{
    fp_suggestion suggestion = fp_suggest_for(word, strlen(word));

    *node = fp_find_node(graph, word, strlen(word));
    for (uint32_t n = 0; n < graph->nodes.count; n++)
        if (*node != FP_NONE || fp_is_of_type(&graph->nodes.items[n], word))
            return FP_OK;
    for (uint32_t n = 0; n < graph->nodes.count; n++)
        fp_suggest(&suggestion, graph->nodes.items[n].label);
    return fail_lookup(graph, suggestion,
                       "; give a node's name, one of its outputs, #ID from #0, or an op type that "
                       "the model has",
                       error);
}
