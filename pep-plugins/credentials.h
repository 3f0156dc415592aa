/* ipsaCredentialTable and its segments: shared secrets, and X.509 material. */
#pragma once

#include "ipsec/material.h"
#include "ipsec_rows.h"

enum { SEGMENT_OCTETS = 1024, SEGMENTS_MAX = 256 };
enum { CREDENTIAL_OCTETS_MAX = SEGMENT_OCTETS * SEGMENTS_MAX };

extern const struct table_rules segment_rules, gateway_key_rules;

bool credential_is_enabled(const struct row *credential);
bool credential_is_x509(const struct row *credential);

/* Gives the tunnel an obstacle if not. */
bool credential_is_usable(struct reading *reading, const struct row *credential);

/* NULL if the row is NULL, or holds no X.509 material. It need not be enabled. */
struct material *credential_material(struct store *store, const struct row *credential);

/* The private key of the credential's certificate; or NULL, and the fault. */
struct material *credential_key(struct store *store, const struct row *credential,
                                const X509 *certificate, struct fault *fault);

/* The key in a row of palisadeKeyTable; NULL if the row is. */
struct material *gateway_key_material(const struct row *row);
