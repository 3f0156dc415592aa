/* One of the agent's tables, and what it is known to hold. A change therefore costs only its own
 * chains. These calls queue their steps, and take for granted that the kernel will accept them. */
#pragma once

#include "netfilter/nftables/session.h"

struct known_table {
    struct table_id id;
    int priority_offset; /* of its base chains */
    bool exists, dormant;
    GHashTable *chains; /* name -> struct known */
};

/* One sync in progress. */
struct change {
    struct session *session;
    unsigned commits;
    int failure;
};

void change_commit(struct change *change);

void table_init(struct known_table *table, struct table_id id, int priority_offset);
void table_clear(struct known_table *table);

/* Whether the kernel takes a table of the agent's kind. It leaves none behind. */
bool table_is_possible(struct session *session, struct table_id id);

/* Learns what the table holds. Returns 0 or an errno. */
int table_survey(struct known_table *table, struct session *session);

/* A sync takes these steps in order. A NULL ruleset is an empty one.
 *
 * The first changes nothing that a packet meets, and commits whenever much is queued. The second
 * is the switch. The third comes after that is committed, when the chains that go have counted
 * their last packet. */
void table_add_chains(struct known_table *table, struct change *change, struct ruleset *ruleset);
void table_switch(struct known_table *table, struct session *session,
                  const struct ruleset *ruleset);
void table_remove_stale(struct known_table *table, struct session *session,
                        const struct ruleset *ruleset, GHashTable *totals);

void table_count(const struct known_table *table, struct session *session, GHashTable *totals);
