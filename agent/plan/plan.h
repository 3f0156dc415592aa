/* The plan: all that the kernel and the IKE daemon must do, worked out from the rows alone.
 * Making one changes nothing. */
#pragma once

#include "base/host.h"
#include "plan/numbering.h"
#include "plan/outcome.h"
#include "plan/read_set.h"
#include "plan/tree.h"

struct workshop;

/* A bound group. */
struct binding {
    bool managed; /* if not, everything passes and the rest is empty */
    bool stateful;
    GPtrArray *judge[FAMILY_COUNT];         /* const struct term *, in order; see plan_judges() */
    const struct node *steer[FAMILY_COUNT]; /* NULL if no rule protects */
};

/* The bindings in force on one interface. */
struct port {
    char interface[IF_NAMESIZE]; /* empty for all those that have no binding of their own */
    struct binding bindings[DIRECTION_COUNT];
};

struct plan {
    const struct port *ports; /* the last is for all other interfaces */
    size_t port_count;
    bool one_walk;   /* there is one port, and its two bindings share their judging terms */
    bool classifies; /* some action gives packets a traffic class */

    const struct node *exempt[DIRECTION_COUNT][FAMILY_COUNT];
    const struct node *unsteered[FAMILY_COUNT]; /* those of egress again, but counting nothing */
    const struct node *route[FAMILY_COUNT];     /* NULL unless steering depends on the interface */
    GPtrArray *exemptions;                      /* in words */

    GHashTable *notices; /* the name of a rule that logs -> struct notices */

    GPtrArray *tunnels; /* struct tunnel * */
    struct numbering *numbering;
    unsigned least_mtu; /* of the interfaces, if there are tunnels */

    /* The names of the interfaces that a decrypted packet must not go back out of in clear. It
     * would whenever its network's link is down, by the default route. */
    GPtrArray *sealed;

    /* Where the rows cannot be enforced, the plan drops, and these (struct fault *) say why. */
    GPtrArray *faults;

    /* What it was made from. */
    struct read_set *reads;
    unsigned host_facts; /* enum host_change */
    bool read_findings;
    int64_t made, expires; /* Unix times; it expires never, if that is 0 */

    struct arena *arena;
    struct forest *forest;
    GPtrArray *term_lists[FAMILY_COUNT]; /* the bindings' */
    uint32_t epoch;                      /* the terms of earlier plans last until this changes */
};

struct plan_inputs {
    struct workshop *workshop; /* the trees are in it, and last until it makes another plan */
    struct store *store;
    struct store *findings;  /* what the defences have learnt from the traffic */
    const struct host *host; /* with routes, if they are to be predicted */
    const struct numbering *numbering;
    unsigned max_tunnel;
    bool closed;              /* take every group to be empty, so that only the exemptions pass */
    int64_t now;              /* Unix time */
    bool predict_routes;      /* for a back end that cannot ask the kernel */
    GHashTable *tunnels_up;   /* their numbers; may be NULL */
    const GArray *managers;   /* struct prefix; empty for any address */
    const GArray *snmp_ports; /* uint16_t */
    GPtrArray *hairpins;      /* names of interfaces that are not to be sealed */
};

struct plan *plan_make(const struct plan_inputs *inputs);
void plan_free(struct plan *plan);

/* Each binding's list of judging terms -> its tree. These are the large ones, and a small change
 * may be enforced without them, so they are grown only when asked for. */
GHashTable *plan_judges(const struct plan *plan, enum family family);

/* Lets go of the ports and the trees, which are of no use once they are in the kernel. */
void plan_shrink(struct plan *plan);

bool plan_has_expired(const struct plan *plan, int64_t now);
bool plan_manages(const struct plan *plan, enum direction direction);
