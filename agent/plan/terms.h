/* From an expression to terms, of which a packet matches at least one if the expression is true.
 *
 * As much as is cheap goes into the boxes, where the tree can cut on it. The rest becomes
 * conditions, so the result grows in proportion to the expression, never exponentially. */
#pragma once

#include "plan/tree.h"

struct expander;

struct expander *expander_new(struct forest *forest, enum family family);
void expander_free(struct expander *expander);

/* Appends to `terms` (struct term), without outcomes. They last as long as the forest, even if the
 * expression does not. */
void expander_add(struct expander *expander, const struct expr *expr, GArray *terms);
