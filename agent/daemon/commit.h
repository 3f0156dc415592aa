/* The life of one SET, in the phases of AgentX.
 *
 * snmpd answers the manager as soon as commit_apply() returns, so by then the kernel enforces the
 * change and the disk holds it. Until then the store shows the former rows. */
#pragma once

#include "daemon/agent.h"

/* Ends any SET that was left open. */
void commit_begin(struct agent *agent);

/* Takes one variable binding; the first has position 1. */
bool commit_put(struct agent *agent, const struct column *column, const struct key *key,
                struct value value, size_t position, struct fault *fault);

/* Judges the SET as a whole, and plans for it. Changes nothing. */
bool commit_check(struct agent *agent, struct fault *fault);

/* The position of the binding that a fault of commit_check() or commit_apply() is blamed on. */
size_t commit_blame(const struct agent *agent, const struct fault *fault);

/* On failure the rows are as they were, and commit_undo() sees to the rest. */
bool commit_apply(struct agent *agent, struct fault *fault);

/* Takes back a SET that has failed in commit_apply(), or in a part that is not this agent's. */
bool commit_undo(struct agent *agent, struct fault *fault);

void commit_end(struct agent *agent);

/* Ends a SET that snmpd has not come back to for that long. One that is applied stays so. */
void commit_end_if_forsaken(struct agent *agent, int seconds);
