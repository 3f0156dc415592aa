/* The rules for one term of a tree: its condition, and what follows if the packet matches. */
#pragma once

#include "netfilter/walk.h"

/* Ends a rule that has begun with the term's box. True if a packet that matched may still come to
 * the next rule. *depth is raised to that of the chain that the rule leads to. */
bool then_term(struct walker *walker, struct draft *draft, const struct term *term, enum view view,
               unsigned *depth);
