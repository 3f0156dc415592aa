/* The chains that get a packet into its tunnel, and check that it really is in it.
 *
 * XFRM chooses an SA by the mark, and does so before the hook where the packet can be judged. So a
 * packet is marked first, by a small tree that knows only the tunnels. Judging later checks the
 * mark, and the last hook checks the SA. */
#pragma once

#include "netfilter/walk.h"

/* Marks a packet that the kernel has not routed yet. */
const struct chain *steer_by_route(struct walker *walker);

/* Marks a packet whose way out is known. */
const struct chain *steer_by_interface(struct walker *walker);

/* Adds rules that mark a packet again if the first marking may have been misled. */
void steer_again(struct walker *walker, struct draft *draft);

/* For a packet that bears an arrival mark: clears it unless that tunnel decrypted the packet. */
const struct chain *check_arrival(struct walker *walker);

/* For a packet that bears a departure mark: drops it unless that tunnel will encrypt it. */
const struct chain *check_departure(struct walker *walker);

/* Goes to the chain of the packet's interface. */
const struct chain *by_interface(struct walker *walker, enum match_kind which,
                                 const struct chain *const *by_port);
