#include "plan/groups.h"

#include "mib.h"
#include "plan/members.h"
#include "plan/negotiations.h"
#include "store/links.h"
#include "strength.h"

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
    .check = check_weak_opt_in,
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

/* A drop that the rule did not ask for stands in for an action that may have protected. */
static void add_entry(struct walk *walk, const struct expr *filter, const char *rule,
                      const struct action *action, const struct expansion **judging)
{
    bool is_constant = judging != NULL;
    struct entry entry = {filter, rule, action, filter, judging};
    if (filter->asks_ike) {
        bool stands_in = action->verdict == VERDICT_DROP && !is_constant && !action->log &&
                         action->keying == NULL && !action->rejects_ike;
        entry.filter = negotiation_packet_filter(walk->planner->arena, filter,
                                                 action->verdict == VERDICT_PROTECT || stands_in);
    }
    g_array_append_val(walk->entries, entry);
}

/* RFC 4807: a packet that meets a reference to a missing row is dropped. */
static void add_drop(struct walk *walk, const struct expr *scope)
{
    static const struct action drop = {.verdict = VERDICT_DROP};
    add_entry(walk, scope, NULL, &drop, NULL);
}

static void give_up(struct walk *walk, const struct row *row, const char *limit, int most)
{
    refuse(planner_fault(walk->planner), row, NULL,
           "the bound group would pass the limit of %d %s. Simplify it.", most, limit);
    walk->given_up = true;
}

static void add_rule(struct walk *walk, struct member *member)
{
    walk->weight += member->filter->weight;
    if (walk->weight > MAX_POLICY_WEIGHT) {
        give_up(walk, member->rule, "simple filters in all", MAX_POLICY_WEIGHT);
        return;
    }
    const struct action *action = member->constant_action;
    if (action == NULL)
        action = planner_action(walk->planner, member->rule, &spdRuleDefAction);
    add_entry(walk, member->filter, member->name, action,
              member->constant_action ? &member->judging : NULL);
}

static void add_group(struct walk *walk, const char *name, const struct expr *scope,
                      unsigned depth);

static void add_member(struct walk *walk, const struct row *row, struct member *member,
                       unsigned depth)
{
    if (++walk->members > MAX_MEMBERS)
        give_up(walk, row, "members", MAX_MEMBERS);
    else if (member->filter == NULL)
        return;
    else if (member->filter->weight > MAX_FILTER_WEIGHT)
        give_up(walk, member->rule ? member->rule : row, "simple filters in one rule",
                MAX_FILTER_WEIGHT);
    else if (member->name == NULL)
        add_drop(walk, member->filter);
    else if (member->rule)
        add_rule(walk, member);
    else if (depth == MAX_NESTING)
        give_up(walk, row, "levels of groups", MAX_NESTING);
    else
        add_group(walk, member->name, member->filter, depth + 1);
}

static void add_group(struct walk *walk, const char *name, const struct expr *scope, unsigned depth)
{
    struct lineup *lineup = lineup_of(walk->planner, name, scope);
    if (lineup->count == 0)
        add_drop(walk, scope);
    for (size_t i = 0; i < lineup->count && !walk->given_up; i++)
        add_member(walk, lineup->seats[i].row, lineup_member(walk->planner, lineup, i), depth);
}

GArray *group_flatten(struct planner *planner, const char *group)
{
    struct walk walk = {planner, .entries = g_array_new(FALSE, FALSE, sizeof(struct entry))};
    if (group[0] != '\0' && !planner->inputs->closed)
        add_group(&walk, group, &expr_true, 1);
    if (walk.given_up)
        g_array_set_size(walk.entries, 0);
    return walk.entries;
}
