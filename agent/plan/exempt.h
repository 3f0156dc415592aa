/* The gateway's own traffic that passes whatever the policy says. */
#pragma once

#include "plan/planner.h"

/* An exemption's counter is named by this and its words. A rule's name, being UTF-8, cannot be. */
#define EXEMPTION_COUNTER "\376"

/* The words of those that have no tree. */
#define EXEMPT_LOOPBACK "Everything on the loopback interface"
#define EXEMPT_NEIGHBOURS "IPv6 neighbour discovery, router advertisements and MLD"
#define EXEMPT_PATH_MTU "Path-MTU errors for the gateway's own flows"

/* Lists every exemption in the plan, and adds trees for those that depend on addresses and ports.
 * The packet filter itself knows loopback and the ICMP messages. Needs the plan's tunnels. */
void exemptions_plan(struct planner *planner);
