/* Which tunnel has which number. A tunnel keeps its number while it keeps its name and its peer,
 * across restarts too, because the number is in the marks and SAs that the kernel holds. */
#pragma once

#include "plan/tunnel.h"

struct numbering;

/* An empty numbering that goes on from where `former` left off. */
struct numbering *numbering_follow(const struct numbering *former);
void numbering_free(struct numbering *numbering);

/* The number that the tunnel had, or else one that neither numbering uses; 0 if there is none. */
unsigned numbering_assign(struct numbering *numbering, const struct numbering *former,
                          const struct tunnel *tunnel, unsigned max);

GBytes *numbering_save(const struct numbering *numbering);
struct numbering *numbering_load(GBytes *bytes); /* which may be NULL */
