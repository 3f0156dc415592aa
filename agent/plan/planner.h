/* The state of one planning run. Filter plugins use it to build expressions. */
#pragma once

#include "plan/plan.h"

struct planner {
    struct arena *arena;
    struct store *store;
    struct plan *plan;
    const struct plan_inputs *inputs;

    GHashTable *filters; /* struct row or struct column -> struct expr */
    GHashTable *actions; /* hash of a table and a name -> struct action */
    unsigned depth;      /* of the filter being built */
};

/* The filter that a VariablePointer column names; broken if that row is not active. */
const struct expr *planner_filter(struct planner *planner, const struct row *row,
                                  const struct column *pointer);

/* The action that a VariablePointer column names; a drop if that row is not active. */
const struct action *planner_action(struct planner *planner, const struct row *row,
                                    const struct column *pointer);

/* The plan will be made again whenever those facts of the host change. */
const struct host *planner_host(struct planner *planner, enum host_change facts);

/* Where to describe a fault; marks the plan as faulty. Only the first is kept. */
struct fault *planner_fault(struct planner *planner);
