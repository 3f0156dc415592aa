/* The state of one planning run. Plugins use it to build expressions and actions. */
#pragma once

#include "plan/plan.h"

struct planner {
    struct arena *arena;   /* the workshop's: for expressions, which later plans use again */
    struct arena *scratch; /* the plan's own */
    struct store *store;
    struct plan *plan;
    const struct plan_inputs *inputs;

    GHashTable *actions; /* hash of a table and a name -> struct action */
    unsigned depth;      /* of the filter or action being built */
    unsigned deepest;    /* that `depth` has been within that filter */
};

/* The plugin that a VariablePointer names, or NULL if that row is not active. *target is the row,
 * or NULL for a scalar. */
const struct plugin *planner_follow(struct planner *planner, struct value pointer,
                                    const struct row **target);

/* The filter that a VariablePointer column names; broken if that row is not active. */
const struct expr *planner_filter(struct planner *planner, const struct row *row,
                                  const struct column *pointer);

/* The action that a VariablePointer column names; a drop if that row is not active. It is worked
 * out once in each plan. */
const struct action *planner_action(struct planner *planner, const struct row *row,
                                    const struct column *pointer);

/* The same for a step of a compound action, but NULL if that row is not active. `keying` is the
 * IKE action that came before it, or NULL. */
const struct action *planner_step(struct planner *planner, const struct row *row,
                                  const struct column *pointer, const struct row *keying);

/* The plan will be made again whenever the answer changes. */
bool planner_tunnel_is_up(struct planner *planner, struct tunnel *tunnel);

/* The plan will be made again whenever those facts of the host change. */
const struct host *planner_host(struct planner *planner, enum host_change facts);

/* The plan will be made again whenever a defence says that its findings have changed. */
struct store *planner_findings(struct planner *planner);

/* The Unix time. The plan will be made again in `seconds`, or if the clock is set back. */
int64_t planner_now(struct planner *planner, int64_t seconds);

/* Where to describe a fault of the plan. */
struct fault *planner_fault(struct planner *planner);
