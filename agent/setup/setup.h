/* `palisade-agent setup`: prepares snmpd, and checks charon's settings. */
#pragma once

#include "setup/setup_options.h"

/* Reads and checks everything before it writes anything. */
bool setup_run(const struct setup_options *options, GError **error);
