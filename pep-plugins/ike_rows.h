/* The parts of a negotiated action. ike.c puts them together. */
#pragma once

#include "credentials.h"
#include "ipsec/pki.h"

/* ike_proposals.c */
extern const struct table_rules ike_proposal_list_rules, ike_proposal_rules, child_proposal_rules,
    transform_list_rules, negotiation_rules;

enum { AUTH_PRESHARED_KEY = 1, AUTH_RSA = 3, AUTH_ECDSA = 8 };

/* Fills in the tunnel's `ike.terms`, `child.terms`, `child.replay_window` and `compressed`. */
bool read_proposals(struct reading *reading, const struct row *ike_action,
                    const struct row *ipsec_action);

bool ike_action_proposes(struct store *store, const struct row *ike_action, int64_t authentication);
bool check_dh_group(const struct row *row, const struct column *column, struct fault *fault);

/* ike_identity.c */
extern const struct table_rules ike_identity_rules;

/* Fills in the tunnel's identities, and its key or certificates. Its addresses must be known. */
bool read_identities(struct reading *reading, const struct row *ike_action, const struct row *peer);

/* Zero passes, and stands for the usual type. */
bool check_identity_type(const struct row *row, const struct column *column, struct fault *fault);

/* ike_certificates.c. Fills in the tunnel's `ike.pki`. Either credential may be NULL. */
bool read_certificates(struct reading *reading, const struct row *ike_action,
                       const struct row *peer, const struct row *theirs, const struct row *ours);

/* ike_authorities.c */
extern const struct table_rules service_rules, crl_rules, revoked_rules;

/* Adds the material of the credential's CA, and then that of each CA above. */
bool read_authorities(struct reading *reading, const struct row *credential,
                      GPtrArray *authorities);

/* NULL unless the service has an enabled CA certificate. */
struct material *service_authority(struct store *store, const char *name);

void read_revocations(struct store *store, struct criteria *criteria);

/* ike_autostart.c */
extern const struct table_rules autostart_rules;

/* Sets `child.autostart` of those negotiated tunnels that a row asks for. */
void autostart_mark(struct store *store, const GPtrArray *tunnels);
