/* The parts of a negotiated action. ike.c puts them together. */
#pragma once

#include "ipsec_rows.h"

/* ike_proposals.c */
extern const struct table_rules ike_proposal_list_rules, ike_proposal_rules, esp_proposal_rules,
    esp_transform_list_rules, negotiation_rules;

/* Fills in the tunnel's `ike.terms`, `child.terms` and `child.replay_window`. */
bool read_proposals(struct reading *reading, const struct row *ike_action,
                    const struct row *ipsec_action);

bool check_dh_group(const struct row *row, const struct column *column, struct fault *fault);

/* ike_identity.c */
extern const struct table_rules ike_identity_rules;

/* Fills in the tunnel's identities and pre-shared key. Its addresses must be known. */
bool read_identities(struct reading *reading, const struct row *ike_action, const struct row *peer);

/* Zero passes, and stands for an address. */
bool check_identity_type(const struct row *row, const struct column *column, struct fault *fault);
