/* Logs each attempt by a peer that a logging rule turns away. charon has no connection for such a
 * peer, so only its log tells of one. */
#pragma once

#include "ipsec/roster.h"

struct refusals {
    GHashTable *tunnels; /* their names, by the peer's address */
    int64_t second;
    unsigned lines; /* in that second */
};

void refusals_watch(struct refusals *refusals, const struct roster *roster);
void refusals_hear(struct refusals *refusals, const char *log_message);
void refusals_clear(struct refusals *refusals);
