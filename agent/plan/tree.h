/* The decision tree: finds the first term of an ordered list that a packet matches, in far fewer
 * tests than the list has terms. */
#pragma once

#include "plan/expr.h"

struct node;
struct outcome;

/* What a packet must satisfy beyond a box: a test, or a match anywhere in another tree. */
struct condition {
    bool negated;
    const struct test *test;
    const struct node *tree;
    const struct condition *next;
};

struct term {
    struct box box;
    const struct condition *conditions;
    const struct outcome *outcome; /* NULL in the tree of a condition */
};

enum node_kind {
    NODE_LEAF,     /* try the terms in order */
    NODE_CUT,      /* if the packet is in `cut`, walk `first`; otherwise `second` */
    NODE_SEQUENCE, /* walk `first`; if nothing matched, `second` */
};

struct node {
    enum node_kind kind;
    bool shared; /* more than one node leads here */
    const struct term *const *terms;
    size_t term_count;
    struct box cut;
    const struct node *first, *second;
};

/* The terms must last as long as the arena. */
const struct node *tree_build(struct arena *arena, const struct term *const *terms, size_t count);
