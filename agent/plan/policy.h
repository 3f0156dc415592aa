/* From the flattened rules of a group to the trees of a binding. */
#pragma once

#include "plan/groups.h"
#include "plan/listing.h"

/* Whether the two lists ask the same questions in the same order. */
bool policy_same_filters(const GArray *a, const GArray *b);

/* The terms that judge by `ingress` for one binding and by `egress` for the other. The two must
 * have the same filters, and are usually one list. */
struct listing policy_judge(struct workshop *workshop, const GArray *ingress, const GArray *egress);

/* The trees that give only the tunnel; NULL if no rule protects. They are small, since they need
 * just the protect rules and the earlier ones that overlap them. */
void policy_steer(struct workshop *workshop, const GArray *entries,
                  const struct node *trees[FAMILY_COUNT]);
