/* An ordered list of filters, each with an outcome, on its way to becoming a tree for each family.
 */
#pragma once

#include "plan/outcome.h"
#include "plan/tree.h"

struct workshop;

struct listing {
    struct workshop *workshop;
    GPtrArray *terms[FAMILY_COUNT]; /* const struct term * */
};

struct listing listing_new(struct workshop *workshop);

/* Neither the filter nor the outcome need last. */
void listing_add(struct listing *listing, const struct expr *filter, const struct outcome *outcome);

/* Builds the trees, and clears the listing. */
void listing_finish(struct listing *listing, const struct node *trees[FAMILY_COUNT]);
