/* The back end for nftables. It remembers what it has put in the kernel, so a change costs only
 * its own chains; it lists the tables again only after somebody else has made a transaction. */
#include "netfilter/backend.h"

#include "base/error.h"
#include "netfilter/nftables/session.h"
#include "netfilter/tally.h"

#include <linux/netfilter.h>
#include <string.h>

enum {
    JUMP_STACK_SIZE = 16,
    STAGE_BYTES = 4 << 20, /* chains that nothing calls yet go ahead in transactions of this size */
    FEW_CHAINS = 256,      /* up to this many are cheaper to list one by one */
    AFTER_DNAT = -90,
    MANGLE = -150,
    BEFORE_OTHER_SNAT = 90,
};

/* A "route" chain has the kernel look for the route and the SA again when the mark changes. */
static const struct base_chain bases[HOOK_COUNT] = {
    {"prerouting", "filter", NF_INET_PRE_ROUTING, AFTER_DNAT},
    {"input", "filter", NF_INET_LOCAL_IN, MANGLE},
    {"forward", "filter", NF_INET_FORWARD, MANGLE},
    {"output", "route", NF_INET_LOCAL_OUT, AFTER_DNAT},
    {"postrouting", "filter", NF_INET_POST_ROUTING, MANGLE},
    {"source-nat", "nat", NF_INET_POST_ROUTING, BEFORE_OTHER_SNAT},
};

/* A chain in the kernel. */
struct known {
    size_t rule_count;
    char *target;        /* of a base chain's first rule */
    struct tally *tally; /* NULL until the chain is matched with one of a ruleset */
    bool matched;
    bool listed;
};

struct known_table {
    bool exists, dormant;
    GHashTable *chains; /* name -> struct known */
};

struct nftables {
    struct session *session;
    struct known_table tables[FAMILY_COUNT];
    uint32_t generation; /* at which `tables` is true; 0 if it is not */
};

static void known_free(void *data)
{
    struct known *known = data;
    g_free(known->target);
    g_free(known->tally);
    g_free(known);
}

static void *open_tables(void)
{
    struct nftables *self = g_new0(struct nftables, 1);
    self->session = session_new();
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        self->tables[family].chains =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, known_free);
    return self;
}

static void close_tables(void *data)
{
    struct nftables *self = data;
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        g_hash_table_unref(self->tables[family].chains);
    session_free(self->session);
    g_free(self);
}

bool nftables_available(void)
{
    struct session *session = session_new();
    bool answers = session_generation(session) != 0;
    if (answers) { /* some kernels have nf_tables without its IP families */
        bool exists = false;
        bool dormant = false;
        session_find_table(session, FAMILY_IPV4, &exists, &dormant);
        if (!exists) {
            queue_table(session, FAMILY_IPV4, true);
            queue_base_chain(session, FAMILY_IPV4, &bases[HOOK_FORWARD]);
            queue_table(session, FAMILY_IPV4, false);
            answers = session_commit(session) == 0;
        }
    }
    session_free(session);
    return answers;
}

static struct known *know(struct known_table *table, const char *name)
{
    struct known *known = g_hash_table_lookup(table->chains, name);
    if (known == NULL) {
        known = g_new0(struct known, 1);
        g_hash_table_insert(table->chains, g_strdup(name), known);
    }
    return known;
}

static void found_chain(const char *name, void *table)
{
    struct known *known = know(table, name);
    known->listed = true;
    known->rule_count = 0;
}

static void found_rule(const struct found_rule *rule, void *table)
{
    struct known *known = know(table, rule->chain);
    known->listed = true;
    known->rule_count = rule->position + 1;
    if (rule->position == 0 && !g_str_has_prefix(rule->chain, CHAIN_PREFIX)) {
        g_free(known->target);
        known->target = g_strdup(rule->target);
    }
}

static gboolean was_not_listed(void *name G_GNUC_UNUSED, void *data, void *unused G_GNUC_UNUSED)
{
    struct known *known = data;
    bool listed = known->listed;
    known->listed = false;
    return !listed;
}

static int survey(struct nftables *self, enum family family)
{
    struct known_table *table = &self->tables[family];
    int failure = session_find_table(self->session, family, &table->exists, &table->dormant);
    if (failure == 0 && table->exists)
        failure = session_list_chains(self->session, family, found_chain, table);
    if (failure == 0 && table->exists)
        failure = session_list_rules(self->session, family, NULL, found_rule, table);
    g_hash_table_foreach_remove(table->chains, was_not_listed, NULL);
    return failure;
}

/* One sync in progress. */
struct change {
    struct nftables *self;
    uint64_t *commits;
    int failure;
};

static void commit(struct change *change)
{
    if (session_queued(change->self->session) == 0)
        return;
    change->failure = session_commit(change->self->session);
    change->self->generation++;
    ++*change->commits;
}

static void add_chain(struct change *change, enum family family, const struct chain *chain)
{
    struct session *session = change->self->session;
    struct known *known = know(&change->self->tables[family], chain->name);
    if (!known->matched)
        known->tally = tally_new(chain);
    known->matched = true;
    if (known->rule_count == chain->rule_count)
        return;

    queue_chain(session, family, chain->name);
    queue_flush(session, family, chain->name);
    for (size_t i = 0; i < chain->rule_count; i++)
        queue_rule(session, family, chain->name, &chain->rules[i]);
    known->rule_count = chain->rule_count;
    if (session_queued(session) > STAGE_BYTES)
        commit(change);
}

static void add_chains(struct change *change, struct ruleset *ruleset)
{
    struct known_table *table = &change->self->tables[ruleset->family];
    g_autoptr(GPtrArray) chains = ruleset_reach(ruleset, 0, HOOK_COUNT - 1);
    if (chains->len != 0 && (!table->exists || table->dormant)) {
        queue_table(change->self->session, ruleset->family, true);
        if (table->dormant) /* the kernel wakes a table only in a transaction of its own */
            commit(change);
        *table = (struct known_table){true, false, table->chains};
    }
    for (size_t i = 0; i < chains->len && change->failure == 0; i++)
        add_chain(change, ruleset->family, chains->pdata[i]);
}

static void set_hook(struct nftables *self, const struct ruleset *ruleset, enum hook hook)
{
    enum family family = ruleset->family;
    const char *name = bases[hook].name;
    const struct chain *wanted = ruleset->hooks[hook];
    struct known *known = g_hash_table_lookup(self->tables[family].chains, name);
    if (wanted ? known && known->rule_count == 1 && g_strcmp0(known->target, wanted->name) == 0
               : known == NULL)
        return;

    if (known)
        queue_flush(self->session, family, name);
    else
        queue_base_chain(self->session, family, &bases[hook]);
    if (wanted == NULL) {
        queue_removal(self->session, family, name);
        g_hash_table_remove(self->tables[family].chains, name);
        return;
    }
    queue_rule(self->session, family, name, &(struct rule){.target = TARGET_GOTO, .chain = wanted});
    known = know(&self->tables[family], name);
    known->rule_count = 1;
    g_free(known->target);
    known->target = g_strdup(wanted->name);
}

struct counting {
    GHashTable *chains; /* name -> struct known */
    GHashTable *totals;
};

static void count_rule(const struct found_rule *rule, void *data)
{
    const struct counting *counting = data;
    const struct known *known = g_hash_table_lookup(counting->chains, rule->chain);
    if (known)
        tally_add(known->tally, rule->position, rule->counted, counting->totals);
}

static void count_chains(struct nftables *self, enum family family, GHashTable *chains,
                         GHashTable *totals)
{
    struct counting counting = {chains, totals};
    if (g_hash_table_size(chains) > FEW_CHAINS) {
        session_list_rules(self->session, family, NULL, count_rule, &counting);
        return;
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, chains);
    for (void *name = NULL, *known = NULL; g_hash_table_iter_next(&iterator, &name, &known);)
        if (((const struct known *)known)->tally)
            session_list_rules(self->session, family, name, count_rule, &counting);
}

/* Comes after the switch, when the chains have counted their last packet. */
static void remove_stale(struct nftables *self, const struct ruleset *ruleset, GHashTable *totals)
{
    enum family family = ruleset->family;
    struct known_table *table = &self->tables[family];
    g_autoptr(GHashTable) stale =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, known_free);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->chains);
    for (void *name = NULL, *known = NULL; g_hash_table_iter_next(&iterator, &name, &known);) {
        if (g_str_has_prefix(name, CHAIN_PREFIX) && !ruleset_reached(ruleset, name)) {
            g_hash_table_iter_steal(&iterator);
            g_hash_table_insert(stale, name, known);
        }
    }
    count_chains(self, family, stale, totals);

    if (table->exists && g_hash_table_size(table->chains) == 0) {
        queue_table(self->session, family, false);
        table->exists = false;
        return;
    }
    g_autofree const char **names = (const char **)g_hash_table_get_keys_as_array(stale, NULL);
    for (size_t i = 0; names[i]; i++)
        queue_flush(self->session, family, names[i]);
    for (size_t i = 0; names[i]; i++)
        queue_removal(self->session, family, names[i]);
}

static bool disturbed(void *data)
{
    struct nftables *self = data;
    return self->generation == 0 || session_generation(self->session) != self->generation;
}

static bool sync_tables(void *data, struct ruleset *const rulesets[FAMILY_COUNT],
                        GHashTable *totals, uint64_t *commits, GError **error)
{
    struct nftables *self = data;
    struct change change = {.self = self};
    change.commits = commits;
    if (disturbed(self)) {
        self->generation = session_generation(self->session);
        for (enum family family = 0; family < FAMILY_COUNT && change.failure == 0; family++)
            change.failure = rulesets[family] ? survey(self, family) : 0;
    }

    /* Both families switch in one transaction. */
    for (enum family family = 0; family < FAMILY_COUNT && change.failure == 0; family++)
        if (rulesets[family])
            add_chains(&change, rulesets[family]);
    for (enum family family = 0; family < FAMILY_COUNT && change.failure == 0; family++)
        for (enum hook hook = 0; rulesets[family] && hook < HOOK_COUNT; hook++)
            set_hook(self, rulesets[family], hook);
    commit(&change);
    if (change.failure != 0) {
        self->generation = 0;
        return fail(error,
                    "the kernel refused the nftables rules: %s. It may lack a module that "
                    "they need; its log may say more.",
                    g_strerror(change.failure));
    }

    for (enum family family = 0; family < FAMILY_COUNT; family++)
        if (rulesets[family])
            remove_stale(self, rulesets[family], totals);
    commit(&change);
    if (change.failure != 0) /* they do no harm, and go next time */
        self->generation = 0;
    return true;
}

static void count(void *data, GHashTable *totals)
{
    struct nftables *self = data;
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        count_chains(self, family, self->tables[family].chains, totals);
}

const struct backend nftables_backend = {
    .dialect = {.max_depth = JUMP_STACK_SIZE - 1, .steers_after_dnat = true, .fan_out = 3},
    .open = open_tables,
    .close = close_tables,
    .sync = sync_tables,
    .disturbed = disturbed,
    .count = count,
};
