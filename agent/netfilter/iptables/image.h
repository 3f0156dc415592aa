/* A table as the kernel gives it: one run of entries, which it will only take back whole.
 *
 * First come the built-in chains, each ending with its policy. Each other chain is a label, its
 * rules and a RETURN. A last label ends the table. */
#pragma once

#include "netfilter/iptables/copy.h"

enum { NOT_BUILT_IN = -1 };

/* One chain. */
struct span {
    char name[XT_FUNCTION_MAXNAMELEN];
    int hook;            /* NF_INET_..., or NOT_BUILT_IN */
    bool ours;           /* by its name */
    uint32_t offset;     /* of its first rule */
    uint32_t index;      /* the same, counted in entries */
    uint32_t rule_count; /* without the policy or the RETURN */
    const uint8_t *entries;
};

struct image {
    enum family family;
    struct ipt_getinfo info;
    GArray *spans;       /* struct span, in the table's order */
    GHashTable *by_name; /* of those that are not built in */
    struct arena *arena;
};

/* The entries of the agent's chains stay in the copy, and go when that is written over. */
struct image *image_new(const struct table_copy *copy);
void image_free(struct image *image);

const struct span *image_span(const struct image *image, size_t i);
const struct span *image_find(const struct image *image, const char *name);

/* A place in a chain. */
struct cursor {
    const struct image *image;
    const struct span *span;
    const uint8_t *entry;
    uint32_t position;
    struct entry_view view;
    const struct span *callee; /* the chain that the rule leads to, or NULL */
};

struct cursor cursor_first(const struct image *image, const struct span *span);
void cursor_next(struct cursor *cursor);

/* Leaves the cursor at the chain's policy or RETURN. */
#define each_rule(cursor)                                                                          \
    for (; (cursor).position < (cursor).span->rule_count; cursor_next(&(cursor)))
