/* The tables that the agent serves: the planner's own, and those of the plugins. */
#pragma once

#include "store/store.h"

const struct catalog *agent_catalog(void);
