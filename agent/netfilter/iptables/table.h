/* One table of one family in the kernel, of which the agent owns a part. */
#pragma once

#include "netfilter/iptables/chain.h"
#include "netfilter/netfilter.h"

struct kernel_table {
    enum family family;
    const char *name;
    uint64_t shape;      /* as last left */
    uint64_t commits;    /* so far */
    GHashTable *tallies; /* chain name -> the counter's name for each rule, "" for none */
};

void kernel_table_init(struct kernel_table *table, enum family family, const char *name);
void kernel_table_clear(struct kernel_table *table);

/* Makes the agent's part equal to the ruleset in one step; the caller holds the lock. What the
 * chains that go had counted is added to `totals` (name -> struct counter). */
bool kernel_table_sync(struct kernel_table *table, struct ruleset *ruleset, GHashTable *totals,
                       GError **error);

/* Adds what the present chains have counted. */
void kernel_table_count(const struct kernel_table *table, GHashTable *totals);
