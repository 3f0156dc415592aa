/* Where two ordered lists of terms can disagree. */
#pragma once

#include "plan/tree.h"

/* Adds to `region` (struct box) the boxes of the terms that came, went or moved. A packet in none
 * of them has the same first match in both lists. False if the region would have more than `most`.
 */
bool terms_difference(const GPtrArray *former, const GPtrArray *terms, GArray *region, size_t most);

/* The terms that a packet in the region could match, in order. */
GPtrArray *terms_within(const GPtrArray *terms, const GArray *region);
