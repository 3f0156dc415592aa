/* What the agent itself writes about bindings: which directions are managed, and which interface
 * each per-interface binding belongs to. */
#pragma once

#include "base/host.h"
#include "store/transaction.h"

/* Adds to a manager's transaction what follows from the bindings that it makes. */
bool bindings_complete(struct transaction *transaction, struct fault *fault);

/* Adds the removal of every binding. */
void bindings_release(struct transaction *transaction);

/* A closed gateway has both directions managed and no group bound, so it drops all. */
void bindings_close(struct transaction *transaction);
bool bindings_are_closed(struct store *store);

/* Adds the moves that put each binding at the ifIndex that its interface has now. */
void bindings_follow(struct transaction *transaction, struct store *store, const struct host *host);
