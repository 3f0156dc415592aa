/* The shape of the rate monitor's tree. The kernel only counts; the agent divides and folds.
 *
 * The nodes always go to the busiest prefixes. So traffic that is spread over forged addresses
 * cannot take the place of anything busier than each of its parts. */
#pragma once

#include "base/address.h"
#include "prefix_records.h"

#include <glib.h>

enum { NODE_BYTES = NODE_RECORDS * sizeof(struct record) };

struct rates {
    uint64_t sent, received; /* packets a second */
};

static inline uint64_t rates_peak(struct rates rates)
{
    return MAX(rates.sent, rates.received);
}

/* A prefix that is busy even without the busy prefixes within it, and those remaining rates. */
struct busy_prefix {
    struct prefix prefix;
    struct rates rates;
    bool settled; /* it is one address, or was divided: no narrower prefix is to blame */
};

/* `records` is zeroed, has room for so many nodes, and stays the caller's. */
struct prefix_tree *prefix_tree_new(struct record *records, uint32_t capacity, uint32_t threshold);
void prefix_tree_free(struct prefix_tree *tree);

/* Takes the counts of the time that has passed, and reshapes the tree. Gives struct busy_prefix. */
GArray *prefix_tree_survey(struct prefix_tree *tree, gint64 microseconds);

uint32_t prefix_tree_nodes(const struct prefix_tree *tree);
