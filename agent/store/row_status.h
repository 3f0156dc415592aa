/* The RowStatus state machine of RFC 2579. */
#pragma once

#include "store/transaction.h"

/* Sets change->after from change->before and the values given. */
bool row_status_step(const struct table_rules *rules, struct change *change, struct fault *fault);
