/* A checksum of all that the state file holds. SQLite checks its own structures, but would hand
 * back a changed octet of a rule as if it were right. */
#pragma once

#include <sqlite3.h>
#include <stdint.h>

/* The one fact that is left out, since it holds the sum. */
#define FACT_EDITION "edition"

/* Works out *sum, and keeps it up with every write from then on, though not with a rollback.
 * Returns SQLite's code. */
int checksum_follow(sqlite3 *db, uint64_t *sum);
