#ifndef FP_IR_LOOKUP_H
#define FP_IR_LOOKUP_H

#include "base/suggest.h"
#include "ir/graph.h"

/* A user calls a node by its name, by the name of one of its outputs, as #ID, or by "…" and the
 * end of one name alone. FP_NONE when none has that name. */
uint32_t fp_find_node(const fp_graph *graph, const char *word, size_t length);

/* Offers every name that fp_find_node takes. */
void fp_suggest_nodes(fp_suggestion *suggestion, const fp_graph *graph);

/* fp_find_node, with FP_ERR_ARGUMENT and the nearest name. */
fp_status fp_resolve_node(const fp_graph *graph, const char *word, size_t length, uint32_t *node,
                          fp_error *error);

/* By the model's name for its operator or by ours, in any case. */
bool fp_is_of_type(const fp_node *node, const char *type);
/* fp_resolve_node, but a word that names no node may be the type of some, which gives FP_NONE. */
fp_status fp_resolve_node_or_type(const fp_graph *graph, const char *word, uint32_t *node,
                                  fp_error *error);

#endif
