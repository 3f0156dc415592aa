/* Gives up, for good, the capabilities that the running agent does not need. */
#pragma once

#include "daemon/options.h"

/* Capabilities belong to a thread, so call this before there is a second one. */
bool privileges_drop(const struct options *options, GError **error);
