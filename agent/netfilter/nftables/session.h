/* The netlink conversation with nf_tables about the agent's tables. */
#pragma once

#include "netfilter/chain.h"
#include "netfilter/netfilter.h"

struct table_id {
    enum family family;
    const char *name;
};

struct session;

struct session *session_new(void);
void session_free(struct session *session);

/* Advances with each transaction, whoever makes it. 0 if the kernel has no nftables. */
uint32_t session_generation(struct session *session);

struct found_rule {
    const char *chain;
    size_t position;
    struct counter counted;
    const char *target; /* the chain that it leads to, or NULL */
};

/* These return 0 or an errno. `chain` may be NULL, for them all. */
int session_find_table(struct session *session, struct table_id table, bool *exists, bool *dormant);
int session_list_chains(struct session *session, struct table_id table,
                        void (*found)(const char *name, void *data), void *data);
int session_list_rules(struct session *session, struct table_id table, const char *chain,
                       void (*found)(const struct found_rule *rule, void *data), void *data);

struct base_chain {
    const char *name, *type;
    uint32_t hook;
    int32_t priority;
};

/* These queue a step of a transaction. */
void queue_table(struct session *session, struct table_id table, bool wanted);
void queue_chain(struct session *session, struct table_id table, const char *name);
void queue_base_chain(struct session *session, struct table_id table,
                      const struct base_chain *base);
void queue_rule(struct session *session, struct table_id table, const char *chain,
                const struct rule *rule);
void queue_flush(struct session *session, struct table_id table, const char *chain);
void queue_removal(struct session *session, struct table_id table, const char *chain);

size_t session_queued(const struct session *session); /* in bytes */

/* All that is queued takes effect, or none of it. Returns 0 or an errno. */
int session_commit(struct session *session);
