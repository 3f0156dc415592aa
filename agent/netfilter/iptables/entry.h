/* The kernel's entries: a struct ipt_entry or ip6t_entry, any matches, and a target. */
#pragma once

#include "netfilter/chain.h"
#include "netfilter/netfilter.h"

/* Appends to a table whose offsets count from `origin`. A rule that leads to a chain returns
 * instead, until it has had entry_set_jump(). */
void entry_add_rule(GByteArray *bytes, size_t origin, enum family family, const struct rule *rule);

/* Appends the entry that comes before a chain and bears its name. */
void entry_add_label(GByteArray *bytes, enum family family, const char *name);

/* Redirects the entry that ends at `end`, whose target must be a verdict or a jump. */
void entry_set_jump(uint8_t *end, uint32_t offset);

struct entry_view {
    size_t size;
    const char *label;  /* NULL for a rule */
    const char *target; /* as `iptables -j` names it; empty for a jump */
    uint32_t jump;      /* an offset, or 0. A rule without a target jumps to the next. */
};

struct entry_view entry_view(const uint8_t *entry, enum family family);
struct counter entry_counter(const uint8_t *entry, enum family family);

/* The name that `iptables -j` gives to the rule's target. */
const char *entry_target(const struct rule *rule);

/* A TEST_BYTES as the data of a "u32" match, which nftables also needs. Free it with g_free(). */
void *u32_match_new(const struct test *test, size_t *size);
