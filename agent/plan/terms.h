/* From an expression to terms, of which a packet matches at least one if the expression is true.
 *
 * As much as is cheap goes into the boxes, where the tree can cut on it. The rest becomes
 * conditions, so the result grows in proportion to the expression, never exponentially. */
#pragma once

#include "plan/tree.h"

#include <glib.h>

struct expander;

struct expander *expander_new(struct arena *arena, enum family family);
void expander_free(struct expander *expander);

/* Adds to `terms` (const struct term *). */
void expander_add(struct expander *expander, const struct expr *expr, const struct outcome *outcome,
                  GPtrArray *terms);

/* The tree of these terms. */
const struct node *expander_tree(struct expander *expander, const GPtrArray *terms);
