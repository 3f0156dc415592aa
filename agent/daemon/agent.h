/* The running agent: its parts, and the upkeep between SETs. */
#pragma once

#include "daemon/enforcer.h"
#include "daemon/ledger.h"
#include "daemon/notifier.h"

struct agent {
    const struct options *options;
    struct store *store;
    struct ledger ledger;
    struct enforcer enforcer;
    struct notifier notifier;

    struct commit *commit;      /* the SET in progress; upkeep waits for it */
    bool beyond_undo;           /* the last SET was applied, and ended without snmpd's word */
    struct transaction *expiry; /* a return to the checkpoint that the disk has yet to take */
    char *last_error;
    uint32_t repairs;

    struct host_watch *host_watch;
    struct packet_watch *packet_watch;
    struct tunnel_watch *tunnel_watch;
    unsigned host_changes; /* enum host_change: not yet acted on */
    bool stale;            /* the plan's inputs have changed */
    bool new_findings;     /* of the defences, which the plan has yet to follow */
    gint64 rest_until;     /* it does not follow them before this monotonic time */
    guint tick;
};

/* Loads the stored policy and enforces it. Fails if it cannot be loaded or planned; whether the
 * kernel took it is in enforcer.failure. */
struct agent *agent_start(const struct options *options, GError **error);

/* Leaves the kernel as it is. */
void agent_stop(struct agent *agent);

/* Tells the agent which UDP ports (uint16_t) snmpd listens on. */
void agent_learn_snmp_ports(struct agent *agent, const GArray *ports);
