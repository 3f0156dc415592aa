/* netfilter.h on legacy iptables. */
#include "netfilter/iptables/hooks.h"
#include "netfilter/iptables/library.h"
#include "netfilter/iptables/table.h"

#include <unistd.h>

/* In the order of switching: the exemption from masquerading is there before any packet needs it.
 */
static const struct {
    const char *name;
    enum family family;
    struct ruleset *(*fill)(const struct plan *plan, const struct marks *marks, enum family family);
} layout[] = {
    {"nat", FAMILY_IPV4, hooks_nat},
    {"nat", FAMILY_IPV6, hooks_nat},
    {"mangle", FAMILY_IPV4, hooks_mangle},
    {"mangle", FAMILY_IPV6, hooks_mangle},
};

enum { TABLE_COUNT = G_N_ELEMENTS(layout) };

struct netfilter {
    struct marks marks;
    struct kernel_table tables[TABLE_COUNT];
    GHashTable *retired; /* name -> struct counter: from chains that are gone */
    GHashTable *current; /* the same, from the chains that were there at the last reading */
};

struct netfilter *netfilter_new(const struct marks *marks)
{
    struct netfilter *netfilter = g_new0(struct netfilter, 1);
    netfilter->marks = *marks;
    netfilter->retired = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    netfilter->current = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        kernel_table_init(&netfilter->tables[i], layout[i].family, layout[i].name);
    return netfilter;
}

void netfilter_free(struct netfilter *netfilter)
{
    for (size_t i = 0; i < TABLE_COUNT; i++)
        kernel_table_clear(&netfilter->tables[i]);
    g_hash_table_unref(netfilter->retired);
    g_hash_table_unref(netfilter->current);
    g_free(netfilter);
}

bool netfilter_enforce(struct netfilter *netfilter, const struct plan *plan, GError **error)
{
    int lock = xtables_lock(error);
    if (lock < 0)
        return false;
    bool done = true;
    for (size_t i = 0; i < TABLE_COUNT && done; i++) {
        if (!xtables_has_family(layout[i].family))
            continue;
        struct ruleset *ruleset = layout[i].fill(plan, &netfilter->marks, layout[i].family);
        done = kernel_table_sync(&netfilter->tables[i], ruleset, netfilter->retired, error);
        ruleset_free(ruleset);
    }
    close(lock);
    return done;
}

bool netfilter_disturbed(const struct netfilter *netfilter)
{
    for (size_t i = 0; i < TABLE_COUNT; i++)
        if (xtables_shape(layout[i].family, layout[i].name) != netfilter->tables[i].shape)
            return true;
    return false;
}

uint64_t netfilter_commits(const struct netfilter *netfilter)
{
    uint64_t commits = 0;
    for (size_t i = 0; i < TABLE_COUNT; i++)
        commits += netfilter->tables[i].commits;
    return commits;
}

void netfilter_read_counters(struct netfilter *netfilter)
{
    g_hash_table_remove_all(netfilter->current);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        kernel_table_count(&netfilter->tables[i], netfilter->current);
}

struct counter netfilter_counter(const struct netfilter *netfilter, const char *name)
{
    struct counter sum = {0, 0};
    const struct counter *parts[] = {g_hash_table_lookup(netfilter->retired, name),
                                     g_hash_table_lookup(netfilter->current, name)};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        sum.packets += parts[i] ? parts[i]->packets : 0;
        sum.octets += parts[i] ? parts[i]->octets : 0;
    }
    return sum;
}

void netfilter_forget_counter(struct netfilter *netfilter, const char *name)
{
    g_hash_table_remove(netfilter->retired, name);
}
