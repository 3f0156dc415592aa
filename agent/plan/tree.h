/* The decision tree: finds the first term of an ordered list that a packet matches, in far fewer
 * tests than the list has terms. */
#pragma once

#include "plan/expr.h"

#include <glib.h>

struct node;
struct outcome;

enum condition_kind { CONDITION_TEST, CONDITION_TREE, CONDITION_NOT, CONDITION_AND, CONDITION_OR };

/* What a packet must satisfy beyond a box. */
struct condition {
    enum condition_kind kind;
    /* How many partial results its evaluation must hold at once, if the operands are taken in
     * order. That is at most the logarithm of its size, however deep it nests. */
    unsigned rank;
    uint64_t hash;
    const struct test *test;
    const struct node *tree; /* true if any term matches; they have no conditions or outcomes */
    const struct condition *const *operands;
    size_t operand_count;
};

struct term {
    struct box box;
    uint64_t hash;                     /* equal for equal terms */
    const struct condition *condition; /* or NULL */
    const struct outcome *outcome;
};

enum { LEAF_TERMS = 8 }; /* the most that a leaf has, unless nothing divides them */

enum node_kind {
    NODE_LEAF,     /* try the terms in order */
    NODE_CUT,      /* if the packet is in `cut`, walk `first`; otherwise `second` */
    NODE_SEQUENCE, /* walk `first`; if nothing matched, `second` */
};

struct node {
    struct box cut;
    enum node_kind kind;
    uint64_t hash; /* equal for equal trees */
    size_t term_count;
    const struct term *const *terms; /* of a leaf */
    const struct node *first, *second;
};

/* The trees built so far. */
struct forest {
    struct arena *arena;
    GHashTable *nodes; /* hash -> struct node */
};

/* The terms must last as long as the forest. */
const struct node *tree_build(struct forest *forest, const struct term *const *terms, size_t count);

static inline const struct node *tree_of(struct forest *forest, const GPtrArray *terms)
{
    return tree_build(forest, (const struct term *const *)terms->pdata, terms->len);
}
