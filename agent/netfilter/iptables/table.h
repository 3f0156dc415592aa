/* One table of one family in the kernel, of which the agent owns a part. */
#pragma once

#include "netfilter/iptables/copy.h"

struct kernel_table {
    struct table_copy copy;
    enum hook first_hook, last_hook;
    uint64_t shape;      /* as last left */
    bool in_use;         /* the agent has chains in it, and has sealed it */
    gint64 rest_until;   /* before which the seal is not looked at again */
    GHashTable *tallies; /* chain name -> struct tally */
};

/* The family, the name and the hooks are the caller's to set. */
void kernel_table_init(struct kernel_table *table);
void kernel_table_clear(struct kernel_table *table);

/* Makes the agent's part equal to the ruleset in one step; the caller holds the lock. The last
 * three are as for a back end's sync(). */
bool kernel_table_sync(struct kernel_table *table, struct ruleset *ruleset, GHashTable *totals,
                       uint64_t *commits, GError **error);

/* Whether another program has replaced the table since. */
bool kernel_table_disturbed(struct kernel_table *table);

void kernel_table_count(struct kernel_table *table, GHashTable *totals);

/* Whether the table has a rule that is not the agent's. */
bool kernel_table_has_others(enum family family, const char *name);
