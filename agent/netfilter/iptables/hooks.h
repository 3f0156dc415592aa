/* What the agent puts in each hook of the mangle and nat tables. */
#pragma once

#include "base/marks.h"
#include "netfilter/iptables/chain.h"
#include "plan/plan.h"

/* Each ruleset is empty if the plan has no use for that table. */
struct ruleset *hooks_mangle(const struct plan *plan, const struct marks *marks,
                             enum family family);
struct ruleset *hooks_nat(const struct plan *plan, const struct marks *marks, enum family family);
