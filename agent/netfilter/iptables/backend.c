/* The back end for legacy iptables. All judging is in the mangle table, because only one table of
 * one family can be replaced in one step. */
#include "netfilter/backend.h"

#include "netfilter/iptables/kernel.h"
#include "netfilter/iptables/table.h"

#include <unistd.h>

/* In the order of switching: the exemption from masquerading is there before any packet needs it.
 */
static const struct kernel_table layout[] = {
    {{FAMILY_IPV4, "nat"}, HOOK_SOURCE_NAT, HOOK_SOURCE_NAT},
    {{FAMILY_IPV6, "nat"}, HOOK_SOURCE_NAT, HOOK_SOURCE_NAT},
    {{FAMILY_IPV4, "mangle"}, HOOK_PREROUTING, HOOK_POSTROUTING},
    {{FAMILY_IPV6, "mangle"}, HOOK_PREROUTING, HOOK_POSTROUTING},
};

enum { TABLE_COUNT = G_N_ELEMENTS(layout) };

void iptables_load(void)
{
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        xtables_load(family);
}

bool iptables_in_use(void)
{
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        g_auto(GStrv) names = xtables_names(family);
        for (size_t i = 0; names[i]; i++)
            if (kernel_table_has_others(family, names[i]))
                return true;
    }
    return false;
}

static void *open_tables(void)
{
    struct kernel_table *tables = g_memdup2(layout, sizeof layout);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        kernel_table_init(&tables[i]);
    return tables;
}

static void close_tables(void *self)
{
    struct kernel_table *tables = self;
    for (size_t i = 0; i < TABLE_COUNT; i++)
        kernel_table_clear(&tables[i]);
    g_free(tables);
}

/* A gateway that has no legacy table, and wants none, need not wait for the lock. */
static bool has_work(struct ruleset *const rulesets[FAMILY_COUNT])
{
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        const struct ruleset *ruleset = rulesets[layout[i].copy.family];
        if (ruleset && (ruleset->hooks[layout[i].last_hook] ||
                        xtables_shape(layout[i].copy.family, layout[i].copy.name) != 0))
            return true;
    }
    return false;
}

static bool sync_tables(void *self, struct ruleset *const rulesets[FAMILY_COUNT],
                        GHashTable *totals, uint64_t *commits, GError **error)
{
    struct kernel_table *tables = self;
    if (!has_work(rulesets))
        return true;
    int lock = xtables_lock(error);
    if (lock < 0)
        return false;
    bool done = true;
    for (size_t i = 0; i < TABLE_COUNT && done; i++)
        if (rulesets[tables[i].copy.family])
            done = kernel_table_sync(&tables[i], rulesets[tables[i].copy.family], totals, commits,
                                     error);
    close(lock);
    return done;
}

static bool disturbed(void *self)
{
    struct kernel_table *tables = self;
    for (size_t i = 0; i < TABLE_COUNT; i++)
        if (kernel_table_disturbed(&tables[i]))
            return true;
    return false;
}

static void count(void *self, GHashTable *totals)
{
    struct kernel_table *tables = self;
    for (size_t i = 0; i < TABLE_COUNT; i++)
        kernel_table_count(&tables[i], totals);
}

const struct backend iptables_backend = {
    .dialect = {.leaf_terms = 12},
    .open = open_tables,
    .close = close_tables,
    .sync = sync_tables,
    .disturbed = disturbed,
    .count = count,
};
