/* The back end for nftables. Each family has a table for its ruleset, and at times another for that
 * ruleset's overlay. It lists them again only after somebody else has made a transaction. */
#include "netfilter/backend.h"

#include "base/error.h"
#include "netfilter/nftables/table.h"

#include <errno.h>

#define MAIN_TABLE "palisade"
#define OVERLAY_TABLE "palisade-recent"

enum { JUMP_STACK_SIZE = 16, TABLE_COUNT = 2 * FAMILY_COUNT };

struct nftables {
    struct session *session;
    struct known_table tables[TABLE_COUNT]; /* each family's main one, then each one's overlay */
    uint32_t generation;                    /* at which `tables` is true; 0 if it is not */
};

/* What a sync has to do for one table. */
struct task {
    struct known_table *table;
    struct ruleset *ruleset;
    bool has_its_chains; /* so that nothing need go over them */
};

static void *open_tables(void)
{
    struct nftables *self = g_new0(struct nftables, 1);
    self->session = session_new();
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        table_init(&self->tables[family], (struct table_id){family, MAIN_TABLE}, 0);
        table_init(&self->tables[FAMILY_COUNT + family], (struct table_id){family, OVERLAY_TABLE},
                   -1);
    }
    return self;
}

static void close_tables(void *data)
{
    struct nftables *self = data;
    for (size_t i = 0; i < TABLE_COUNT; i++)
        table_clear(&self->tables[i]);
    session_free(self->session);
    g_free(self);
}

/* Some kernels have nf_tables without its IP families. */
bool nftables_available(void)
{
    struct session *session = session_new();
    bool available = session_generation(session) != 0 &&
                     table_is_possible(session, (struct table_id){FAMILY_IPV4, MAIN_TABLE});
    session_free(session);
    return available;
}

static bool disturbed(void *data)
{
    struct nftables *self = data;
    return self->generation == 0 || session_generation(self->session) != self->generation;
}

/* Every table switches in one transaction. */
static void switch_over(struct change *change, const struct task *tasks, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!tasks[i].has_its_chains)
            table_add_chains(tasks[i].table, change, tasks[i].ruleset);
    if (change->failure != 0)
        return;
    for (size_t i = 0; i < count; i++)
        table_switch(tasks[i].table, change->session, tasks[i].ruleset);
    change_commit(change);
}

static bool sync_tables(void *data, struct ruleset *const rulesets[FAMILY_COUNT],
                        GHashTable *totals, uint64_t *commits, GError **error)
{
    struct nftables *self = data;
    struct change change = {self->session};
    bool unknown = disturbed(self);
    struct task tasks[TABLE_COUNT];
    size_t count = 0;
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        struct ruleset *ruleset = rulesets[family];
        if (ruleset == NULL)
            continue;
        tasks[count++] =
            (struct task){&self->tables[family], ruleset, ruleset->overlay && !unknown};
        tasks[count++] = (struct task){&self->tables[FAMILY_COUNT + family], ruleset->overlay};
    }

    if (unknown)
        self->generation = session_generation(self->session);
    for (size_t i = 0; unknown && i < count && change.failure == 0; i++)
        change.failure = table_survey(tasks[i].table, self->session);
    switch_over(&change, tasks, count);
    int refusal = change.failure;
    for (size_t i = 0; i < count && refusal == 0; i++)
        if (!tasks[i].has_its_chains)
            table_remove_stale(tasks[i].table, self->session, tasks[i].ruleset, totals);
    change_commit(&change); /* should this fail, they do no harm, and go next time */

    *commits += change.commits;
    self->generation = change.failure ? 0 : self->generation + change.commits;
    return refusal == 0 ||
           fail(error, "the kernel refused the nftables rules: %s. %s", g_strerror(refusal),
                refusal == EMSGSIZE ? "In a container, raise the host's net.core.wmem_max."
                                    : "It may lack a module that they need; its log may say more.");
}

static void count(void *data, GHashTable *totals)
{
    struct nftables *self = data;
    for (size_t i = 0; i < TABLE_COUNT; i++)
        table_count(&self->tables[i], self->session, totals);
}

const struct backend nftables_backend = {
    .dialect = {.max_depth = JUMP_STACK_SIZE - 1,
                .steers_after_dnat = true,
                .fan_out = 3,
                .has_overlays = true},
    .open = open_tables,
    .close = close_tables,
    .sync = sync_tables,
    .disturbed = disturbed,
    .count = count,
};
