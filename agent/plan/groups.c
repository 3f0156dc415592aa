#include "plan/groups.h"

#include "mib.h"
#include "store/links.h"

static void resolve_component(const struct row *member, struct target *target)
{
    bool is_group =
        row_number(member, &spdGroupContComponentType) == spdGroupContComponentType_group;
    target->table = is_group ? &spdGroupContentsTable : &spdRuleDefinitionTable;
    key_add_name(&target->key, row_text(member, &spdGroupContComponentName));
}

const struct table_rules scalar_rules = {
    .table = &mib_scalars,
    .links = (const struct link[]){{&spdIngressPolicyGroupName, .table = &spdGroupContentsTable},
                                   {&spdEgressPolicyGroupName, .table = &spdGroupContentsTable},
                                   {0}},
};

const struct table_rules endpoint_rules = {
    .table = &spdEndpointToGroupTable,
    .links = (const struct link[]){{&spdEndGroupName, .table = &spdGroupContentsTable}, {0}},
};

const struct table_rules group_rules = {
    .table = &spdGroupContentsTable,
    .links = (const struct link[]){{&spdGroupContFilter, .pointer = POINTER_FILTER},
                                   {&spdGroupContComponentName, .resolve = resolve_component},
                                   {0}},
};

const struct table_rules rule_rules = {
    .table = &spdRuleDefinitionTable,
    .links = (const struct link[]){{&spdRuleDefFilter, .pointer = POINTER_FILTER},
                                   {&spdRuleDefAction, .pointer = POINTER_ACTION},
                                   {0}},
};

struct walk {
    struct planner *planner;
    GArray *entries;
    size_t members;
    uint64_t weight;
    bool given_up;
};

/* RFC 4807: a packet that meets a reference to a missing row is dropped. */
static void add_drop(struct walk *walk, const struct expr *scope)
{
    struct entry entry = {.filter = scope, .decision = {.verdict = VERDICT_DROP}};
    g_array_append_val(walk->entries, entry);
}

static void give_up(struct walk *walk, const struct row *row, const char *limit, int most)
{
    refuse(planner_fault(walk->planner), row, NULL,
           "the bound group would pass the limit of %d %s. Simplify it.", most, limit);
    walk->given_up = true;
}

static void add_rule(struct walk *walk, const char *name, const struct expr *scope)
{
    struct planner *planner = walk->planner;
    const struct row *rule = store_named(planner->store, &spdRuleDefinitionTable, name);
    if (rule && row_number(rule, &spdRuleDefAdminStatus) == spdRuleDefAdminStatus_disabled)
        return;
    const struct expr *filter = rule ? planner_filter(planner, rule, &spdRuleDefFilter) : NULL;
    if (filter == NULL || filter == &expr_broken) {
        add_drop(walk, scope);
        return;
    }
    if (row_flag(rule, &spdRuleDefFilterNegated))
        filter = expr_not(planner->arena, filter);
    filter = expr_and(planner->arena, scope, filter);

    walk->weight += filter->weight;
    if (filter->weight > MAX_FILTER_WEIGHT) {
        give_up(walk, rule, "simple filters in one rule", MAX_FILTER_WEIGHT);
    } else if (walk->weight > MAX_POLICY_WEIGHT) {
        give_up(walk, rule, "simple filters in all", MAX_POLICY_WEIGHT);
    } else {
        const struct action *action = planner_action(planner, rule, &spdRuleDefAction);
        unsigned tunnel = action->tunnel ? action->tunnel->number : 0;
        struct entry entry = {
            filter,
            {arena_text(planner->arena, name), action->verdict, action->log, tunnel},
            action->tunnel,
        };
        g_array_append_val(walk->entries, entry);
    }
}

static void add_group(struct walk *walk, const char *name, const struct expr *scope,
                      unsigned depth);

static void add_member(struct walk *walk, const struct row *member, const struct expr *scope,
                       unsigned depth)
{
    const char *name = row_text(member, &spdGroupContComponentName);
    const struct expr *filter = planner_filter(walk->planner, member, &spdGroupContFilter);
    const struct expr *narrowed = expr_and(walk->planner->arena, scope, filter);
    if (++walk->members > MAX_MEMBERS)
        give_up(walk, member, "members", MAX_MEMBERS);
    else if (filter == &expr_broken)
        add_drop(walk, scope);
    else if (narrowed->weight > MAX_FILTER_WEIGHT)
        give_up(walk, member, "simple filters in one rule", MAX_FILTER_WEIGHT);
    else if (row_number(member, &spdGroupContComponentType) == spdGroupContComponentType_rule)
        add_rule(walk, name, narrowed);
    else if (depth == MAX_NESTING)
        give_up(walk, member, "levels of groups", MAX_NESTING);
    else
        add_group(walk, name, narrowed, depth + 1);
}

static void add_group(struct walk *walk, const char *name, const struct expr *scope, unsigned depth)
{
    struct store *store = walk->planner->store;
    struct key key = {0};
    key_add_name(&key, name);
    if (store_first(store, &spdGroupContentsTable, &key) == NULL)
        add_drop(walk, scope);
    store_each (member, store, &spdGroupContentsTable, &key) {
        if (walk->given_up)
            return;
        add_member(walk, member, scope, depth);
    }
}

GArray *group_flatten(struct planner *planner, const char *group)
{
    struct walk walk = {planner, .entries = g_array_new(FALSE, FALSE, sizeof(struct entry))};
    if (group[0] != '\0')
        add_group(&walk, group, &expr_true, 1);
    if (walk.given_up)
        g_array_set_size(walk.entries, 0);
    return walk.entries;
}
