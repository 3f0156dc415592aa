/* What the bound rules say about IKE: which peers may negotiate, and which of them a protect rule
 * admits. docs/ike.md gives the meaning. Whatever cannot be known counts against the peer. */
#pragma once

#include "plan/groups.h"

/* The filter as packets meet it, with no TEST_IKE left. To a packet each of those is false, unless
 * the rule protects: its packets must then be caught whoever the peer is, or they might go on to a
 * rule that accepts them in clear. */
const struct expr *negotiation_packet_filter(struct arena *arena, const struct expr *filter,
                                             bool protects);

/* A group, as one direction is bound to it. */
struct bound_rules {
    const GArray *entries; /* struct entry */
    enum direction direction;
};

/* Completes the plan's tunnels, whose selectors must be final. One whose peer is turned away gets
 * an obstacle; where that depends on a certificate yet to be seen, it gets a condition. */
void negotiations_plan(struct planner *planner, const struct bound_rules *bound, size_t count);
