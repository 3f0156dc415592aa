/* What the agent puts in each of netfilter's hooks. */
#pragma once

#include "netfilter/walk.h"

/* Sets ruleset->hooks; NULL where the plan has no use for one. */
void hooks_fill(struct ruleset *ruleset, const struct plan *plan, const struct marks *marks,
                const struct dialect *dialect);
