/* Whether the child SAs that were negotiated carry all that a tunnel's selectors ask for. */
#pragma once

#include "plan/tunnel.h"

/* `children` are sections of list-sas (const struct vici_node *). Gives NULL, or words that name a
 * pair of selectors which none of them carries whole. */
char *coverage_gap(const struct tunnel *tunnel, const GPtrArray *children);
