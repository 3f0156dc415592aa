/* A filter as a Boolean expression over boxes and over tests that only the kernel can make. */
#pragma once

#include "base/arena.h"
#include "plan/box.h"

/* A test that a box cannot express, as an iptables match and its data. */
struct test {
    const char *match;
    uint8_t revision;
    const void *data;
    size_t size;
};

enum expr_kind {
    EXPR_FALSE,
    EXPR_TRUE,
    EXPR_BROKEN, /* a filter that is missing: whatever contains it is broken too, and drops */
    EXPR_BOX,
    EXPR_TEST,
    EXPR_NOT,
    EXPR_AND,
    EXPR_OR,
};

struct expr {
    enum expr_kind kind;
    uint64_t hash;   /* equal for equal expressions */
    uint64_t weight; /* how many boxes and tests a packet might meet */

    enum family family; /* a box or a test is false for packets of the other one */
    const struct box *box;
    const struct test *test;

    const struct expr *const *operands;
    size_t operand_count;
};

extern const struct expr expr_false, expr_true, expr_broken;

/* These copy what they are given into the arena. */
const struct expr *expr_box(struct arena *arena, enum family family, const struct box *box);
const struct expr *expr_test(struct arena *arena, enum family family, const struct test *test);
const struct expr *expr_not(struct arena *arena, const struct expr *operand);
const struct expr *expr_join(struct arena *arena, enum expr_kind and_or,
                             const struct expr *const *operands, size_t count);
const struct expr *expr_and(struct arena *arena, const struct expr *a, const struct expr *b);
const struct expr *expr_or(struct arena *arena, const struct expr *a, const struct expr *b);

/* True if that end of the packet is in the prefix. */
const struct expr *expr_prefix(struct arena *arena, enum end end, const struct prefix *prefix);
