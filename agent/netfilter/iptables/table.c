#include "netfilter/iptables/table.h"

#include "base/error.h"
#include "netfilter/iptables/entry.h"
#include "netfilter/iptables/library.h"
#include "netfilter/tally.h"

#include <errno.h>
#include <string.h>

static const char *const hook_names[HOOK_COUNT] = {"PREROUTING", "INPUT",       "FORWARD",
                                                   "OUTPUT",     "POSTROUTING", "POSTROUTING"};

/* A copy of the table, which libiptc writes back whole. */
struct copy {
    enum family family;
    const struct library *lib;
    struct xtc_handle *handle;
    bool changed;
};

static struct copy copy_of(const struct kernel_table *table)
{
    const struct library *lib = &libraries[table->family];
    return (struct copy){table->family, lib, lib->init(table->name), false};
}

static void copy_clear(struct copy *copy)
{
    int saved = errno;
    g_clear_pointer(&copy->handle, copy->lib->free);
    errno = saved;
}

/* Returns whether the chain has counted anything. `totals` may be NULL. */
static bool count_chain(const struct copy *copy, const char *chain, const struct tally *tally,
                        GHashTable *totals)
{
    bool any = false;
    size_t position = 0;
    for (const void *entry = copy->lib->first_rule(chain, copy->handle); entry;
         entry = copy->lib->next_rule(entry, copy->handle))
        any |= tally_add(tally, position++, copy->lib->counter(entry), totals);
    return any;
}

bool kernel_table_has_others(enum family family, const char *name)
{
    struct copy copy = copy_of(&(struct kernel_table){.family = family, .name = name});
    bool others = false;
    for (const char *chain = copy.handle ? copy.lib->first_chain(copy.handle) : NULL;
         chain && !others; chain = copy.lib->next_chain(copy.handle)) {
        const void *entry = copy.lib->first_rule(chain, copy.handle);
        for (; entry && !g_str_has_prefix(chain, CHAIN_PREFIX) && !others;
             entry = copy.lib->next_rule(entry, copy.handle))
            others = !g_str_has_prefix(copy.lib->target(entry, copy.handle), CHAIN_PREFIX);
    }
    copy_clear(&copy);
    return others;
}

void kernel_table_count(const struct kernel_table *table, GHashTable *totals)
{
    if (g_hash_table_size(table->tallies) == 0)
        return;
    struct copy copy = copy_of(table);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->tallies);
    for (void *chain = NULL, *tally = NULL;
         copy.handle && g_hash_table_iter_next(&iterator, &chain, &tally);)
        count_chain(&copy, chain, tally, totals);
    copy_clear(&copy);
}

/* The name vouches for the content, unless someone has added or removed rules. */
static bool is_intact(const struct copy *copy, const struct chain *chain)
{
    const void *entry = copy->lib->first_rule(chain->name, copy->handle);
    for (size_t i = 0; i < chain->rule_count; i++) {
        if (!entry ||
            strcmp(copy->lib->target(entry, copy->handle), entry_target(&chain->rules[i])) != 0)
            return false;
        entry = copy->lib->next_rule(entry, copy->handle);
    }
    return entry == NULL;
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(const struct chain *const *)a)->name, (*(const struct chain *const *)b)->name);
}

static bool insert(struct copy *copy, const char *chain, const struct rule *rule, unsigned position)
{
    g_autoptr(GByteArray) entry = entry_encode(rule, copy->family);
    return copy->lib->insert_rule(chain, entry->data, position, copy->handle);
}

static bool add_chains(struct copy *copy, const GPtrArray *chains)
{
    const struct library *lib = copy->lib;
    g_autoptr(GPtrArray) wanting = g_ptr_array_new();
    for (size_t i = 0; i < chains->len; i++)
        if (!is_intact(copy, chains->pdata[i]))
            g_ptr_array_add(wanting, chains->pdata[i]);
    g_ptr_array_sort(wanting, by_name);
    copy->changed = copy->changed || wanting->len != 0;

    /* All of them first, since a rule can only jump to a chain that exists. */
    for (size_t i = 0; i < wanting->len; i++) {
        const char *name = ((const struct chain *)wanting->pdata[i])->name;
        if (!(lib->is_chain(name, copy->handle) ? lib->flush_chain(name, copy->handle)
                                                : lib->create_chain(name, copy->handle)))
            return false;
    }
    for (size_t i = 0; i < wanting->len; i++) {
        const struct chain *chain = wanting->pdata[i];
        for (unsigned at = 0; at < chain->rule_count; at++)
            if (!insert(copy, chain->name, &chain->rules[at], at))
                return false;
    }
    return true;
}

/* The call to our chain must come first, where no other rule can end the walk before it. */
static bool set_hook(struct copy *copy, const struct ruleset *ruleset, enum hook hook)
{
    const struct library *lib = copy->lib;
    const struct chain *wanted = ruleset->hooks[hook];
    g_autoptr(GArray) strays = g_array_new(FALSE, FALSE, sizeof(unsigned));
    bool in_place = false;
    unsigned position = 0;
    for (const void *entry = lib->first_rule(hook_names[hook], copy->handle); entry;
         entry = lib->next_rule(entry, copy->handle), position++) {
        const char *target = lib->target(entry, copy->handle);
        if (position == 0 && wanted && strcmp(target, wanted->name) == 0)
            in_place = true;
        else if (g_str_has_prefix(target, CHAIN_PREFIX))
            g_array_prepend_val(strays, position);
    }

    for (size_t i = 0; i < strays->len; i++)
        if (!lib->delete_rule(hook_names[hook], g_array_index(strays, unsigned, i), copy->handle))
            return false;
    copy->changed = copy->changed || strays->len != 0 || (wanted && !in_place);
    return wanted == NULL || in_place ||
           insert(copy, hook_names[hook], &(struct rule){.target = TARGET_CALL, .chain = wanted},
                  0);
}

static GPtrArray *stale_chains(const struct copy *copy, const struct ruleset *ruleset)
{
    GPtrArray *stale = g_ptr_array_new_with_free_func(g_free);
    for (const char *name = copy->lib->first_chain(copy->handle); name;
         name = copy->lib->next_chain(copy->handle))
        if (g_str_has_prefix(name, CHAIN_PREFIX) && !ruleset_reached(ruleset, name))
            g_ptr_array_add(stale, g_strdup(name));
    return stale;
}

static bool count_chains(const struct kernel_table *table, const struct copy *copy,
                         const GPtrArray *chains, GHashTable *totals)
{
    bool any = false;
    for (size_t i = 0; i < chains->len; i++) {
        const struct tally *tally = g_hash_table_lookup(table->tallies, chains->pdata[i]);
        if (tally && count_chain(copy, chains->pdata[i], tally, totals))
            any = true;
    }
    return any;
}

static void remove_chains(struct kernel_table *table, struct copy *copy, const GPtrArray *chains)
{
    for (size_t i = 0; i < chains->len; i++) {
        copy->lib->flush_chain(chains->pdata[i], copy->handle);
        g_hash_table_remove(table->tallies, chains->pdata[i]);
    }
    /* One that somebody else jumps to stays, empty. */
    for (size_t i = 0; i < chains->len; i++)
        if (copy->lib->delete_chain(chains->pdata[i], copy->handle))
            copy->changed = true;
}

static bool commit(struct copy *copy, uint64_t *commits)
{
    *commits += copy->changed;
    bool done = !copy->changed || copy->lib->commit(copy->handle);
    copy_clear(copy);
    return done;
}

static bool switch_over(struct kernel_table *table, struct copy *copy,
                        const struct ruleset *ruleset, GHashTable *totals, uint64_t *commits)
{
    for (enum hook hook = table->first_hook; hook <= table->last_hook; hook++)
        if (!set_hook(copy, ruleset, hook))
            return false;

    /* A chain goes on counting until the switch. To lose none of that, a chain that has been
     * counting outlives the switch, and goes in a second step. */
    g_autoptr(GPtrArray) stale = stale_chains(copy, ruleset);
    if (!count_chains(table, copy, stale, NULL)) {
        remove_chains(table, copy, stale);
        return commit(copy, commits);
    }
    if (!commit(copy, commits))
        return false;
    *copy = copy_of(table);
    if (copy->handle) {
        count_chains(table, copy, stale, totals);
        remove_chains(table, copy, stale);
        commit(copy, commits); /* should this fail, they do no harm, and go next time */
    }
    return true;
}

bool kernel_table_sync(struct kernel_table *table, struct ruleset *ruleset, GHashTable *totals,
                       uint64_t *commits, GError **error)
{
    g_autoptr(GPtrArray) chains = ruleset_reach(ruleset, table->first_hook, table->last_hook);
    table->shape = xtables_shape(table->family, table->name);
    if (chains->len == 0 && table->shape == 0)
        return true;

    struct copy copy = copy_of(table);
    bool done = copy.handle && add_chains(&copy, chains) &&
                switch_over(table, &copy, ruleset, totals, commits);
    if (!done)
        fail(error, "the kernel refused the %s table of %s: %s. Its log may say more.", table->name,
             copy.lib->command, copy.lib->strerror(errno));
    copy_clear(&copy);
    table->shape = xtables_shape(table->family, table->name);

    for (size_t i = 0; done && i < chains->len; i++) {
        const struct chain *chain = chains->pdata[i];
        if (!g_hash_table_contains(table->tallies, chain->name))
            g_hash_table_insert(table->tallies, g_strdup(chain->name), tally_new(chain));
    }
    return done;
}
