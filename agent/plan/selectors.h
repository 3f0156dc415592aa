/* A tunnel's traffic selectors. */
#pragma once

#include "plan/groups.h"

/* Widens the selectors of the entry's tunnels, if it has any, to cover the entry's filter. */
void selectors_cover(const struct entry *entry, enum direction direction);

/* Replaces each side for which palisadeSelectorTable has rows. */
void selectors_finish(struct store *store, struct tunnel *tunnel);

extern const struct table_rules selector_rules;
