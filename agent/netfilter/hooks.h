/* What the agent puts in each of netfilter's hooks. */
#pragma once

#include "netfilter/walk.h"

/* Makes the chains in the ruleset, and gives each hook's first; NULL where there is no use for one.
 * `judges` is as plan_judges() gives it; a list that it lacks matches nothing. */
void hooks_make(struct ruleset *ruleset, const struct plan *plan, GHashTable *judges,
                const struct marks *marks, const struct dialect *dialect,
                const struct chain *hooks[HOOK_COUNT]);
