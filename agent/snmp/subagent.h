/* The AgentX session with snmpd, on a thread of its own. It connects whenever snmpd is there. */
#pragma once

#include "daemon/agent.h"

struct subagent;

/* The thread takes `lock` whenever it uses the agent. Net-SNMP allows only one subagent. */
struct subagent *subagent_start(struct agent *agent, GMutex *lock);

/* The caller must not hold the lock. */
void subagent_stop(struct subagent *subagent);
