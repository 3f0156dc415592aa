/* Brings the kernel and the IKE daemon to a plan, in an order that no packet can fall between:
 * add SAs, switch the packet filter, remove SAs. */
#pragma once

#include "daemon/defences.h"
#include "daemon/options.h"
#include "ipsec/ipsec.h"
#include "netfilter/netfilter.h"
#include "store/transaction.h"

struct enforcer {
    const struct options *options;
    struct store *store;
    struct workshop *workshop;
    struct netfilter *netfilter;
    struct ipsec *ipsec;
    struct defences *defences;
    GHashTable *tunnels_up; /* their numbers */
    GArray *snmp_ports;     /* uint16_t */

    struct numbering *saved_numbering; /* until there is a plan */
    struct plan *plan;                 /* the one in force, shrunk */
    char *failure;                     /* why the kernel is not at that plan, or NULL */
};

void enforcer_init(struct enforcer *enforcer, const struct options *options, struct store *store,
                   GBytes *saved_numbering);
void enforcer_clear(struct enforcer *enforcer);

/* A plan for the rows that the store holds now. */
struct plan *enforcer_plan(struct enforcer *enforcer, GError **error);

/* The first two steps. Follow with enforcer_settle(), or else with enforcer_restore(). */
bool enforcer_switch(struct enforcer *enforcer, const struct plan *plan, GError **error);

/* The last step. The enforcer takes the plan over. */
void enforcer_settle(struct enforcer *enforcer, struct plan *plan);

/* Enforces the store's rows as far as it can, and sets or clears `failure`. */
void enforcer_restore(struct enforcer *enforcer);

/* Enforces rows that cannot be refused: in the three steps if it can, and else as far as it can. */
void enforcer_force(struct enforcer *enforcer);

/* Before the switch and after it, these drop the counters of the rules that are destroyed. */
void enforcer_expect(struct enforcer *enforcer, const struct transaction *transaction);
void enforcer_forget_rules(struct enforcer *enforcer, const struct transaction *transaction);

/* The first restore, when the kernel may hold nothing. If the packet filter refuses the policy,
 * this tries the other back end where it may choose, and at last closes the managed directions. */
void enforcer_start(struct enforcer *enforcer);
