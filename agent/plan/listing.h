/* An ordered list of filters, each with an outcome, on its way to becoming a tree for each family.
 */
#pragma once

#include "plan/outcome.h"
#include "plan/tree.h"

struct expansion;
struct workshop;

struct listing {
    struct workshop *workshop;
    GPtrArray *terms[FAMILY_COUNT]; /* const struct term * */
};

struct listing listing_new(struct workshop *workshop);

/* Neither the filter nor the outcome need last. */
void listing_add(struct listing *listing, const struct expr *filter, const struct outcome *outcome);

/* The same in two steps, for a caller that keeps the terms itself. They are in the workshop. */
const struct expansion *listing_expand(struct workshop *workshop, const struct expr *filter,
                                       const struct outcome *outcome);
void listing_append(struct listing *listing, const struct expansion *expansion);

/* Builds the trees, and clears the listing. */
void listing_finish(struct listing *listing, const struct node *trees[FAMILY_COUNT]);
