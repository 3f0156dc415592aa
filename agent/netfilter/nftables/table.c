#include "netfilter/nftables/table.h"

#include "netfilter/tally.h"

#include <linux/netfilter.h>
#include <string.h>

enum {
    STAGE_BYTES = 4 << 20, /* chains that nothing calls yet go ahead in transactions of this size */
    FEW_CHAINS = 256,      /* up to this many are cheaper to list one by one */
    AFTER_DNAT = -90,
    /* Ahead of mangle, at a priority that is nobody's habit: a chain that ran between an overlay's
     * and the main one could set the bit which lets a packet by. */
    JUDGING = -157,
    BEFORE_OTHER_SNAT = 90,
};

/* The chain that wipes an overlay's bit from packets while there is no overlay. Emptying it lets
 * the bit through, and unlike any addition, does not make the kernel check the table. */
static const struct chain shield = {"no-overlay"};

/* A "route" chain has the kernel look for the route and the SA again when the mark changes. */
static const struct base_chain bases[HOOK_COUNT] = {
    {"prerouting", "filter", NF_INET_PRE_ROUTING, AFTER_DNAT},
    {"input", "filter", NF_INET_LOCAL_IN, JUDGING},
    {"forward", "filter", NF_INET_FORWARD, JUDGING},
    {"output", "route", NF_INET_LOCAL_OUT, AFTER_DNAT},
    {"postrouting", "filter", NF_INET_POST_ROUTING, JUDGING},
    {"source-nat", "nat", NF_INET_POST_ROUTING, BEFORE_OTHER_SNAT},
};

/* A chain in the kernel. */
struct known {
    size_t rule_count;
    char *target;        /* the last that a base chain leads to */
    struct tally *tally; /* NULL until the chain is matched with one of a ruleset */
    bool matched;
    bool listed;
};

static void known_free(void *data)
{
    struct known *known = data;
    g_free(known->target);
    g_free(known->tally);
    g_free(known);
}

void table_init(struct known_table *table, struct table_id id, int priority_offset)
{
    *table = (struct known_table){id, priority_offset};
    table->chains = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, known_free);
}

void table_clear(struct known_table *table)
{
    g_hash_table_unref(table->chains);
}

bool table_is_possible(struct session *session, struct table_id id)
{
    bool exists = false;
    bool dormant = false;
    session_find_table(session, id, &exists, &dormant);
    if (exists)
        return true;
    queue_table(session, id, true);
    queue_base_chain(session, id, &bases[HOOK_FORWARD]);
    queue_table(session, id, false);
    return session_commit(session) == 0;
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

/* Another program's transaction can make the list of chains skip some. Their rules still show them,
 * and it does no harm to add an empty one again. */
static void found_rule(const struct found_rule *rule, void *table)
{
    struct known *known = know(table, rule->chain);
    known->listed = true;
    known->rule_count = rule->position + 1;
    if ((rule->position == 0 || rule->target) && !g_str_has_prefix(rule->chain, CHAIN_PREFIX)) {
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

int table_survey(struct known_table *table, struct session *session)
{
    int failure = session_find_table(session, table->id, &table->exists, &table->dormant);
    if (failure == 0 && table->exists)
        failure = session_list_chains(session, table->id, found_chain, table);
    if (failure == 0 && table->exists)
        failure = session_list_rules(session, table->id, NULL, found_rule, table);
    g_hash_table_foreach_remove(table->chains, was_not_listed, NULL);
    return failure;
}

void change_commit(struct change *change)
{
    if (session_queued(change->session) == 0)
        return;
    change->failure = session_commit(change->session);
    change->commits++;
}

static void fill_chain(const struct known_table *table, struct session *session, const char *name,
                       const struct rule *rules, size_t rule_count)
{
    queue_flush(session, table->id, name);
    for (size_t i = 0; i < rule_count; i++)
        queue_rule(session, table->id, name, &rules[i]);
}

static void add_chain(struct known_table *table, struct change *change, const struct chain *chain)
{
    struct known *known = know(table, chain->name);
    if (!known->matched)
        known->tally = tally_new(chain);
    known->matched = true;
    if (known->rule_count == chain->rule_count)
        return;

    queue_chain(change->session, table->id, chain->name);
    fill_chain(table, change->session, chain->name, chain->rules, chain->rule_count);
    known->rule_count = chain->rule_count;
    if (session_queued(change->session) > STAGE_BYTES)
        change_commit(change);
}

void table_add_chains(struct known_table *table, struct change *change, struct ruleset *ruleset)
{
    if (ruleset == NULL || change->failure != 0)
        return;
    g_autoptr(GPtrArray) chains = ruleset_reach(ruleset, 0, HOOK_COUNT - 1);
    if (chains->len != 0 && (!table->exists || table->dormant)) {
        queue_table(change->session, table->id, true);
        if (table->dormant) /* the kernel wakes a table only in a transaction of its own */
            change_commit(change);
        table->exists = true;
        table->dormant = false;
    }
    for (size_t i = 0; i < chains->len && change->failure == 0; i++)
        add_chain(table, change, chains->pdata[i]);
}

static void remove_chain(struct known_table *table, struct session *session, const char *name)
{
    if (g_hash_table_remove(table->chains, name)) {
        queue_flush(session, table->id, name);
        queue_removal(session, table->id, name);
    }
}

/* With `taken`, it leaves alone a packet that an overlay has marked with that bit. */
static void set_hook(struct known_table *table, struct session *session, enum hook hook,
                     const struct chain *wanted, uint32_t taken)
{
    struct base_chain base = bases[hook];
    if (wanted == NULL) {
        remove_chain(table, session, base.name);
        return;
    }
    const struct rule plain = {.target = TARGET_GOTO, .chain = wanted};
    const struct rule yielding[] = {
        {&(struct match){MATCH_MARK, taken, taken}, .match_count = 1, .target = TARGET_CALL,
         .chain = &shield},
        {&(struct match){MATCH_MARK, 0, taken}, .match_count = 1, .target = TARGET_GOTO,
         .chain = wanted},
        {.target = TARGET_MARK, .mask = taken},
    };
    size_t rule_count = taken ? G_N_ELEMENTS(yielding) : 1;

    base.priority += table->priority_offset;
    if (!g_hash_table_contains(table->chains, base.name))
        queue_base_chain(session, table->id, &base);
    struct known *known = know(table, base.name);
    if (known->rule_count == rule_count && g_strcmp0(known->target, wanted->name) == 0)
        return;
    fill_chain(table, session, base.name, taken ? yielding : &plain, rule_count);
    known->rule_count = rule_count;
    g_free(known->target);
    known->target = g_strdup(wanted->name);
}

static void set_shield(struct known_table *table, struct session *session,
                       const struct ruleset *ruleset)
{
    size_t rule_count = ruleset->overlay ? 0 : 1;
    if (!g_hash_table_contains(table->chains, shield.name))
        queue_chain(session, table->id, shield.name);
    struct known *known = know(table, shield.name);
    if (known->rule_count != rule_count ||
        !known->matched) /* the last agent may have had another bit */
        fill_chain(table, session, shield.name,
                   &(struct rule){.target = TARGET_MARK, .mask = ruleset->taken}, rule_count);
    known->rule_count = rule_count;
    known->matched = true;
}

void table_switch(struct known_table *table, struct session *session, const struct ruleset *ruleset)
{
    uint32_t taken = ruleset ? ruleset->taken : 0;
    if (taken)
        set_shield(table, session, ruleset);
    for (enum hook hook = 0; hook < HOOK_COUNT; hook++)
        set_hook(table, session, hook, ruleset ? ruleset->hooks[hook] : NULL,
                 hook_judges(hook) ? taken : 0);
    if (!taken)
        remove_chain(table, session, shield.name);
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

static void count_chains(struct session *session, struct table_id id, GHashTable *chains,
                         GHashTable *totals)
{
    struct counting counting = {chains, totals};
    if (g_hash_table_size(chains) > FEW_CHAINS) {
        session_list_rules(session, id, NULL, count_rule, &counting);
        return;
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, chains);
    for (void *name = NULL, *known = NULL; g_hash_table_iter_next(&iterator, &name, &known);)
        if (((const struct known *)known)->tally)
            session_list_rules(session, id, name, count_rule, &counting);
}

void table_count(const struct known_table *table, struct session *session, GHashTable *totals)
{
    count_chains(session, table->id, table->chains, totals);
}

void table_remove_stale(struct known_table *table, struct session *session,
                        const struct ruleset *ruleset, GHashTable *totals)
{
    g_autoptr(GHashTable) stale =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, known_free);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->chains);
    for (void *name = NULL, *known = NULL; g_hash_table_iter_next(&iterator, &name, &known);) {
        if (g_str_has_prefix(name, CHAIN_PREFIX) && !(ruleset && ruleset_reached(ruleset, name))) {
            g_hash_table_iter_steal(&iterator);
            g_hash_table_insert(stale, name, known);
        }
    }
    count_chains(session, table->id, stale, totals);

    if (table->exists && g_hash_table_size(table->chains) == 0) {
        queue_table(session, table->id, false);
        table->exists = false;
        return;
    }
    g_autofree const char **names = (const char **)g_hash_table_get_keys_as_array(stale, NULL);
    for (size_t i = 0; names[i]; i++)
        queue_flush(session, table->id, names[i]);
    for (size_t i = 0; names[i]; i++)
        queue_removal(session, table->id, names[i]);
}
