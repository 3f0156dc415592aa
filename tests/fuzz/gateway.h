/* The whole agent but for AgentX and the defences' kernel objects, in this process. Its kernel and
 * its charon are mocks, and its timers run only when it is told to wait. Set FUZZ_LOG for its log.
 */
#pragma once

#include "fuzz.h"

/* Empties the state directory, and gives the path of state.db. */
const char *gateway_wipe(void);

/* False if the agent will not start. Then call none of the rest. */
bool gateway_start(void);
void gateway_stop(void);

/* Runs a script (see script.h), and gives the number of SETs that were refused. After the line that
 * ends a SET, "undo" has snmpd take that back, and "wait" and "restart" do as they say. */
unsigned gateway_run(const GPtrArray *script);

/* Runs a script of the corpus, all of which must be accepted. */
void gateway_load(const char *name);

/* Lets the mocks' events arrive, and many seconds pass. */
void gateway_wait(void);

/* Reads every object. */
void gateway_walk(void);
