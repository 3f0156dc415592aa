/* ipiaIpsecActGranularity. charon negotiates the selectors that it was configured with, never those
 * of the packet at hand. So a finer grain is possible where the rules already name a single pair
 * of hosts, and a single protocol and service for the finer two. */
#pragma once

#include "plan/negotiations.h"

/* Narrows each tunnel to the protocol and ports of its rules, or refuses its granularity. */
void granularity_plan(struct planner *planner, const GPtrArray *tunnels,
                      const struct bound_rules *bound, size_t count);
