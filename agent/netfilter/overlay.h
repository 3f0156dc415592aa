/* A small change to a large policy, enforced without touching the large policy's chains.
 *
 * nftables checks every rule of a table whenever one is added. So the change goes into a second,
 * small table, whose hooks come just before the first's. It judges the packets that the change can
 * affect, by the new policy's rules for them, and marks them for the first table to let by. */
#pragma once

#include "netfilter/walk.h"

/* What a ruleset was filled from. */
struct baseline;

/* NULL if the plan is too small to need an overlay, or cannot have one. */
struct baseline *baseline_new(struct ruleset *ruleset, const struct plan *plan,
                              const struct marks *marks, const struct dialect *dialect);
void baseline_free(struct baseline *baseline);

/* The chains that make the baseline's ruleset enforce this plan. NULL if the plans are equal, or
 * differ too much or in more than their rules. */
struct ruleset *overlay_make(const struct baseline *baseline, const struct plan *plan);
