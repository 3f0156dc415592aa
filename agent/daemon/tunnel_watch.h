/* Follows the tunnels' states: tells the managers of changes, and the planner which are up. */
#pragma once

#include "daemon/enforcer.h"
#include "daemon/notifier.h"

struct tunnel_watch;

struct tunnel_watch *tunnel_watch_new(struct enforcer *enforcer, struct notifier *notifier);
void tunnel_watch_free(struct tunnel_watch *watch);

/* Brings enforcer->tunnels_up up to date, unless it is too soon to look again. True if the plan in
 * force depends on something that has changed. */
bool tunnel_watch_poll(struct tunnel_watch *watch);
