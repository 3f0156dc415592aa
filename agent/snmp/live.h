/* The objects that the agent works out when they are read, rather than stores. */
#pragma once

#include "daemon/agent.h"

struct live;

struct live *live_new(struct agent *agent);
void live_free(struct live *live);

/* Where the rows of the table are, brought up to date if they are live; NULL if it is not served.
 */
struct store *live_rows(struct live *live, const struct table *table);

/* What a GET gives for the column of this row. Bytes last until the next call. */
struct value live_value(struct live *live, const struct row *row, const struct column *column);

/* What has been read from the kernel is out of date. */
void live_invalidate(struct live *live);
