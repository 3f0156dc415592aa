/* The plan's trees as chains.
 *
 * A chain cannot return a value, so the packet's mark carries the conversation: the caller sets
 * the "ask" bit of each binding that it wants judged, and the first match clears them. Nothing
 * here ever ends in ACCEPT, so the rules of other firewalls still run. */
#pragma once

#include "base/marks.h"
#include "netfilter/iptables/extensions.h"
#include "plan/plan.h"

struct walker {
    struct ruleset *ruleset;
    const struct plan *plan;
    const struct marks *marks;
    uint32_t asks; /* both bits */

    const struct chain **port_steering; /* by port: what a routing tree's outcome calls */

    GHashTable *made; /* what has been lowered -> struct chain */
    const struct chain *answered;
};

void walker_init(struct walker *walker, struct ruleset *ruleset, const struct plan *plan,
                 const struct marks *marks);
void walker_clear(struct walker *walker);

uint32_t walker_ask(const struct walker *walker, enum direction direction);

/* Adds rules that set `asks` and walk the tree. The bits are still set if nothing matched. */
void walk(struct walker *walker, struct draft *draft, uint32_t asks, const struct node *tree,
          enum view view);
