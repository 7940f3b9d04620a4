/* The names of one graph while it is read. A name may be used before the line that defines it
 * (L28), so whether it is defined, captured or a mistake shows only when the scope closes. */
#ifndef FP_FORMATS_TEXT_SCOPE_H
#define FP_FORMATS_TEXT_SCOPE_H

#include "formats/text/scanner.h"

typedef struct {
    const char *at; /* where it is first mentioned */
    uint32_t tensor;
    uint32_t captured_by; /* the last node whose body captured it, and that node's input */
    uint32_t slot;
    bool is_defined;
} fp_mention;

/* One item of a node's `after`. */
typedef struct {
    const char *at;
    uint32_t node, index;
} fp_ordering;

typedef struct fp_scope fp_scope;
struct fp_scope {
    fp_graph *graph;
    fp_scope *outer; /* of a body */
    int nesting;
    fp_pool names;
    FP_VEC(fp_mention) mentions; /* numbered as the names are */
    FP_VEC(fp_ordering) orderings;

    /* Of the node that is being read. */
    fp_id_vec outputs, operands, captured, after;
};

/* Read a name, and give its tensor. */
fp_status fp_scope_use(fp_scanner *s, fp_scope *scope, uint32_t *tensor);
fp_status fp_scope_define(fp_scanner *s, fp_scope *scope, uint32_t *tensor);

/* Reads one item of the current node's `after`, to be looked up when the scope closes. */
fp_status fp_scope_order(fp_scanner *s, fp_scope *scope);

/* What a body leaves undefined, the current node of the outer scope captures. */
fp_status fp_scope_close(fp_scanner *s, fp_scope *scope);

#endif
