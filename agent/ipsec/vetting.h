/* Holds peers' certificates to what charon cannot check: revocations, chain lengths and filters.
 *
 * VICI lets no client veto a negotiation, and to end an SA afterwards would let traffic in. So a
 * connection that needs vetting takes only the certificates that the agent has approved. An
 * unknown one fails once, which leaves it in charon's cache; the agent judges it there, and the
 * next attempt passes. */
#pragma once

#include "ipsec/connection.h"
#include "ipsec/vici.h"

struct vetting;

struct vetting *vetting_new(struct vici *vici);
void vetting_free(struct vetting *vetting);

/* charon may have seen a certificate that the agent has not. */
void vetting_note_news(struct vetting *vetting);

/* The judgement of one connection's possible peers. Start with zeros. */
struct approval {
    GPtrArray *certificates; /* X509 *: those that pass */
    const char *objection;   /* to one that does not */
    bool enforced;           /* the connection takes no others */
    bool grown;              /* it takes one that it did not; the caller resets this */
    bool withdrawn;          /* an IKE SA may rest on one that does not pass; likewise */

    uint64_t basis;   /* all that it was made from */
    uint64_t edition; /* of the known certificates, when they were last looked at */
};

/* Brings the approval up to date. The connection's peer must be one that a CA vouches for. */
void vetting_judge(struct vetting *vetting, const struct connection *connection,
                   struct approval *approval);

void approval_clear(struct approval *approval);
