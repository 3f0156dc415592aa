/* The plan's trees as chains.
 *
 * A chain cannot return a value, so the packet's mark carries the conversation: the caller sets
 * the "ask" bit of each binding that it wants judged, and the first match clears them. Nothing
 * here ever ends in ACCEPT, so the rules of other firewalls still run. */
#pragma once

#include "base/marks.h"
#include "netfilter/backend.h"
#include "plan/plan.h"

struct walker {
    struct ruleset *ruleset;
    const struct plan *plan;
    const struct marks *marks;
    const struct dialect *dialect;
    uint32_t asks;   /* both bits */
    bool classifies; /* the chains being made give packets their rules' traffic classes */

    GHashTable *judges;                 /* as plan_judges() gives them */
    const struct chain **port_steering; /* by port: what a routing tree's outcome calls */
    const struct chain *answered, *affirmed;
    GHashTable *guards; /* see verdict.c */
};

void walker_init(struct walker *walker, struct ruleset *ruleset, const struct plan *plan,
                 const struct marks *marks, const struct dialect *dialect);
void walker_clear(struct walker *walker);

uint32_t walker_ask(const struct walker *walker, enum direction direction);

/* Adds rules that set `asks` and walk the tree. The bits are still set if nothing matched. The
 * draft is at most `depth` chains from its hook. */
void walk(struct walker *walker, struct draft *draft, uint32_t asks, const struct node *tree,
          enum view view, unsigned depth);

/* Adds rules that set the truth bit if any term of a condition's tree matches. */
void walk_condition(struct walker *walker, struct draft *draft, const struct node *tree,
                    enum view view);
