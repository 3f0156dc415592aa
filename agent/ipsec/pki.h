/* The certificates of an IKE SA: the gateway's own, and what the peer's must satisfy. */
#pragma once

#include "ipsec/question.h"

/* A CA, and what it has revoked. */
struct revocations {
    struct material *authority;
    GHashTable *serials;
    GPtrArray *crls; /* struct material * */
    bool unreadable; /* a CRL is out of use, so any certificate might be on it */
};

/* What all the tunnels of one plan share. */
struct criteria {
    GPtrArray *revocations; /* struct revocations *, one for each CA */
    uint64_t hash;          /* of all that is revoked; 0 if nothing is */
    struct arena *arena;    /* holds the tunnels' conditions */
};

struct criteria *criteria_new(void);
void criteria_unref(struct criteria *criteria);
struct revocations *criteria_add(struct criteria *criteria, struct material *authority);

struct pki {
    struct material *own, *key;
    GPtrArray *issuers; /* struct material *: the CAs above the gateway's certificate */

    /* At least one of these two says whom to believe. */
    struct material *peer;  /* the peer's very certificate, or NULL */
    GPtrArray *authorities; /* struct material *: its CA, and then those above that */
    unsigned longest_chain; /* in certificates below that CA; 0 for any */

    /* The planner fills these in. */
    struct criteria *criteria;
    const struct expr *condition; /* what the IKE filters ask of the peer's certificate */
};

struct pki *pki_new(void);

/* These two take NULL. */
void pki_free(struct pki *pki);
bool pki_equal(const struct pki *a, const struct pki *b);

/* Whether the peer's certificate is unknown, and must pass a test that charon cannot make. */
bool pki_needs_vetting(const struct pki *pki);

/* The path from the certificate to its root, by way of the tunnel's CAs and `others` (X509 *, or
 * NULL). Gives NULL if there is none. Dates are left to charon, which looks at each use. */
GPtrArray *pki_chain(const struct pki *pki, X509 *certificate, const GPtrArray *others);

/* Why a peer with this chain is refused, or NULL. `claim` is the identity, or the pattern, that
 * the tunnel expects. */
const char *pki_objection(const struct pki *pki, const GPtrArray *chain,
                          const struct identity *claim);
