/* From the flattened rules of a group to the trees of a binding. */
#pragma once

#include "plan/groups.h"
#include "plan/terms.h"

/* Whether the two lists ask the same questions in the same order. */
bool policy_same_filters(const GArray *a, const GArray *b);

/* The tree that judges by `ingress` for one binding and by `egress` for the other. The two must
 * have the same filters, and are usually one list. */
const struct node *policy_judge(struct arena *arena, struct expander *expander,
                                const GArray *ingress, const GArray *egress);

/* The tree that gives only the tunnel, or NULL if no rule protects. It is small, since it needs
 * just the protect rules and the earlier ones that overlap them. */
const struct node *policy_steer(struct arena *arena, struct expander *expander,
                                const GArray *entries);
