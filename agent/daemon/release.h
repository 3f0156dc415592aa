/* A release from the gateway's own terminal, for when no manager can ask for one. */
#pragma once

#include "daemon/agent.h"

/* Does what a SET of palisadeRelease does, for good: no confirm timer takes it back. */
bool agent_release(struct agent *agent, GError **error);
