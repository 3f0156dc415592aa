/* What ipsec.c, which mends, shares with monitor.c, which reports. */
#pragma once

#include "ipsec/charon.h"
#include "ipsec/ledger.h"
#include "ipsec/monitor.h"

struct ipsec {
    struct marks marks;
    struct xfrm *xfrm; /* NULL until it is needed, and while the kernel lacks it */
    struct charon *charon;
    struct ledger *ledger;
    struct roster *roster; /* as last settled, or NULL */
    bool staged;           /* something else was staged since then */

    unsigned timer;
    int64_t due_ms, cost_ms;

    struct histories *histories;
    int64_t count_expires; /* until then, the roster's count of SAs can be trusted */
    struct repairs repairs;
};

/* Brings the next audit forward. */
void ipsec_audit_soon(struct ipsec *ipsec);

/* Records and logs what an audit of the settled roster has found. */
void monitor_note_audit(struct ipsec *ipsec);

/* Takes charon's events. `data` is the struct ipsec. */
void monitor_note_event(void *data, const char *event, const struct vici_node *message);
