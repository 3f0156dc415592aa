/* Groups, rules and bindings: the tables of RFC 4807 that give a policy its order. */
#pragma once

#include "plan/listing.h"
#include "plan/planner.h"

/* What one binding may reach, counting a shared row each time that it is reached. */
enum { MAX_MEMBERS = 1000000, MAX_FILTER_WEIGHT = 100000, MAX_POLICY_WEIGHT = 4000000 };

/* A rule in its place: its filter includes those of the groups around it. */
struct entry {
    const struct expr *filter;
    const char *rule; /* NULL where a missing row makes the group drop */
    const struct action *action;
    const struct expr *asked; /* the filter with its questions about IKE, which the other lacks */
    const struct expansion **judging; /* where its terms are kept, if its action is constant */
};

/* The rules that the group reaches, in order (struct entry). */
GArray *group_flatten(struct planner *planner, const char *group);

extern const struct table_rules scalar_rules, endpoint_rules, group_rules, rule_rules;
