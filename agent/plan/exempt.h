/* The gateway's own traffic that passes whatever the policy says. */
#pragma once

#include "plan/planner.h"

/* Lists every exemption in the plan, and adds trees for those that depend on addresses and ports.
 * The packet filter itself knows loopback and the ICMP messages. Needs the plan's tunnels. */
void exemptions_plan(struct planner *planner);
