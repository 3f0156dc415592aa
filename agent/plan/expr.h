/* A filter as a Boolean expression over boxes and over tests that only the kernel can make. */
#pragma once

#include "base/arena.h"
#include "plan/box.h"

enum test_kind {
    /* The `size` bytes (1 to 4) at `offset` in the IP packet, as a big-endian number under `mask`,
     * are from `min` to `max`. False if the packet is too short. */
    TEST_BYTES,
    TEST_TIME,        /* the Unix time, in seconds, is from `min` to `max` */
    TEST_IPV6_HEADER, /* the packet has the extension header numbered `min` */
    TEST_XTABLES,     /* an iptables match and its data; nftables runs it through nft_compat */
    /* A question about an IKE negotiation, which `data` and `size` put to the plugin that asked.
     * It is false of every packet, and never reaches the kernel. */
    TEST_IKE,
};

/* A test that a box cannot express. Each back end lowers every kind. */
struct test {
    enum test_kind kind;
    uint32_t offset, mask;
    int64_t min, max;
    const char *match; /* a string that lasts for ever */
    uint8_t revision;
    const void *data;
    size_t size;
};

uint64_t test_hash(const struct test *test);
const struct test *test_copy(struct arena *arena, const struct test *test);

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
    enum family family; /* a box or a test is false for packets of the other one */
    uint64_t hash;      /* equal for equal expressions */
    uint32_t weight;    /* how many boxes and tests a packet might meet */
    uint32_t operand_count;
    bool asks_ike; /* a TEST_IKE is among them */
    union {
        const struct box *box;
        const struct test *test;
        const struct expr *const *operands;
    };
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
