/* The settings of connection tracking that a defence may rest on. */
#pragma once

#include "store/fault.h"

/* Refuses the row if net.netfilter.nf_conntrack_NAME is not as needed. */
bool check_tracking(const char *name, bool needed, const struct row *row,
                    const struct column *column, struct fault *fault);
