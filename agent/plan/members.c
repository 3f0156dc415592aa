#include "plan/members.h"

#include "base/hash.h"
#include "mib.h"
#include "store/links.h"
#include "store/oid.h"

static void read_rule(struct planner *planner, struct member *member)
{
    const struct row *rule = store_named(planner->store, &spdRuleDefinitionTable, member->name);
    if (rule && row_number(rule, &spdRuleDefAdminStatus) == spdRuleDefAdminStatus_disabled) {
        member->filter = NULL;
        return;
    }
    const struct expr *filter = rule ? planner_filter(planner, rule, &spdRuleDefFilter) : NULL;
    if (filter == NULL || filter == &expr_broken) {
        member->name = NULL;
        return;
    }
    if (row_flag(rule, &spdRuleDefFilterNegated))
        filter = expr_not(planner->arena, filter);
    member->filter = expr_and(planner->arena, member->filter, filter);
    member->rule = rule;

    struct key key;
    const struct column *action = pointer_split(row_value(rule, &spdRuleDefAction), &key);
    const struct plugin *plugin = action ? plugin_for(action) : NULL;
    if (plugin && plugin->constant && !plugin->constant->log)
        member->constant_action = plugin->constant;
}

static uint64_t lookup_of(const struct row *row)
{
    const struct instance *instance = row_instance(row);
    return instance_hash(row_table(row), instance->ids, instance->length);
}

static struct member *read_member(struct planner *planner, const struct row *row,
                                  const struct expr *scope)
{
    struct workshop *workshop = planner->inputs->workshop;
    size_t start = memo_begin(workshop);
    memo_depend(workshop, lookup_of(row));
    struct member *member = arena_make(planner->arena, struct member, .filter = scope);
    const struct expr *filter = planner_filter(planner, row, &spdGroupContFilter);
    if (filter != &expr_broken) {
        member->filter = expr_and(planner->arena, scope, filter);
        member->name = row_text(row, &spdGroupContComponentName);
        if (row_number(row, &spdGroupContComponentType) == spdGroupContComponentType_rule)
            read_rule(planner, member);
    }
    memo_end(workshop, start, &member->memo);
    return member;
}

struct member *lineup_member(struct planner *planner, struct lineup *lineup, size_t i)
{
    struct seat *seat = &lineup->seats[i];
    if (seat->member == NULL || !memo_is_good(planner->inputs->workshop, &seat->member->memo))
        seat->member = read_member(planner, seat->row, lineup->scope);
    return seat->member;
}

/* A row that is gone may have left its address to a new one. Its member's memo is then no good. */
static void keep_members(struct lineup *lineup, const struct lineup *former)
{
    g_autoptr(GHashTable) by_row = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < former->count; i++)
        g_hash_table_insert(by_row, (void *)former->seats[i].row, former->seats[i].member);
    for (size_t i = 0; i < lineup->count; i++)
        lineup->seats[i].member = g_hash_table_lookup(by_row, lineup->seats[i].row);
}

static struct lineup *list_rows(struct store *store, const struct key *group,
                                const struct expr *scope)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    store_each (row, store, &spdGroupContentsTable, group)
        g_ptr_array_add(rows, (void *)row);
    struct lineup *lineup = g_malloc(sizeof *lineup + rows->len * sizeof(struct seat));
    *lineup = (struct lineup){scope, store_clock(store), rows->len};
    for (size_t i = 0; i < rows->len; i++)
        lineup->seats[i] = (struct seat){rows->pdata[i]};
    return lineup;
}

struct lineup *lineup_of(struct planner *planner, const char *group, const struct expr *scope)
{
    GHashTable *lineups = planner->inputs->workshop->lineups;
    struct key key = {0};
    key_add_name(&key, group);
    uint64_t lookup = instance_hash(&spdGroupContentsTable, key.ids, key.length);
    void *id = hash_as_key(hash_number(lookup, scope->hash));
    struct lineup *former = g_hash_table_lookup(lineups, id);
    if (former && !store_changed_since(planner->store, lookup, former->clock))
        return former;

    struct lineup *lineup = list_rows(planner->store, &key, scope);
    if (former)
        keep_members(lineup, former);
    g_hash_table_insert(lineups, id, lineup);
    return lineup;
}
