/* Keeps each defence's kernel objects equal to its rows. A defence that fails leaves the policy
 * and the other defences in force. */
#pragma once

#include "store/transaction.h"

struct defences;
struct notifier;

struct defences *defences_new(struct store *store);
void defences_free(struct defences *defences); /* leaves the kernel as it is */

/* For a SET: enforces those whose rows have changed. After a failure, put the rows back, and call
 * defences_restore(). */
bool defences_switch(struct defences *defences, GError **error);

/* For rows that cannot be refused. Also mends what another program has disturbed, and tries again
 * what has failed. */
void defences_restore(struct defences *defences);
uint32_t defences_repairs(const struct defences *defences);

/* Why one is not in force, or NULL. */
const char *defences_failure(const struct defences *defences);

/* Lets them learn from the traffic. True if a plan that has read their findings is out of date. */
bool defences_watch(struct defences *defences, struct notifier *notifier);
struct store *defences_findings(const struct defences *defences);
bool defences_report_in(const struct defences *defences, const struct table *table);

/* Gives true, and the value, for a column that a defence measures. */
bool defences_show(struct defences *defences, const struct row *row, const struct column *column,
                   struct value *value);

/* Has the transaction destroy the rows of every defence, but for those that rules may point at. */
void defences_release(struct transaction *transaction);
