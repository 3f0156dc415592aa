/* Starting without the stored policy. The agent then cannot know which traffic is to be protected,
 * so it closes the gateway: both directions are managed with no group, and only the exemptions
 * pass. Those let a manager put the policy back. */
#pragma once

#include "daemon/agent.h"

/* Makes the agent's store and opens its ledger. A damaged state file is set aside for a new one, of
 * a closed gateway. If the file cannot be used and this is the run at boot, the kernel is closed
 * before the failure is returned; at other times it still has the last policy. */
bool recovery_open(struct agent *agent, GError **error);

/* Why the gateway is closed, or NULL if it is not for that reason. */
char *recovery_fault(const struct agent *agent);

/* Forgets the damage once the gateway has been mended for good. */
void recovery_tidy(struct agent *agent);
