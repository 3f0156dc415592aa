/* What other filters use of the static ones. */
#pragma once

#include "plan/planner.h"

/* True if that end of the packet is an address of this gateway. */
const struct expr *own_address(struct planner *planner, enum end end);
