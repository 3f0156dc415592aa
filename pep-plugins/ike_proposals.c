/* The ordered proposals for IKE and for child SAs, and the lifetimes that go with them. */
#include "ike_rows.h"

#include <string.h>

enum { PROTOCOL_AH = 2, PROTOCOL_ESP = 3, PROTOCOL_IPCOMP = 4 };
enum { DEFAULT_LIFETIME_SECONDS = 8 * 3600, DEFAULT_REFRESH_PERCENT = 90 };
enum { IKEV2_CIPHERS = 65000 }; /* the numbers above are those that IKEv1 lacks */
enum { PROPOSALS_MAX = 255 };   /* IKE numbers them in one octet */

static const struct table *transform_table(uint32_t protocol)
{
    static const struct table *const tables[] = {
        [PROTOCOL_AH] = &ipsaAhTransformTable,
        [PROTOCOL_ESP] = &ipsaEspTransformTable,
        [PROTOCOL_IPCOMP] = &ipsaIpcompTransformTable,
    };
    return protocol < G_N_ELEMENTS(tables) ? tables[protocol] : NULL;
}

static bool speaks_ikev1(const struct reading *reading)
{
    return reading->tunnel->ike.version == 1;
}

static struct key key_of_name(const char *name)
{
    struct key key = {0};
    key_add_name(&key, name);
    return key;
}

static void limit_life(struct terms *terms, struct lifetime lifetime)
{
    if (lifetime.seconds == 0)
        lifetime.seconds = DEFAULT_LIFETIME_SECONDS;
    terms->lifetime = lifetime_least(terms->lifetime, lifetime);
}

/* To charon zero means never, and an SA that has expired can no longer be rekeyed. */
static uint64_t refresh_point(uint64_t limit, int64_t percent)
{
    if (limit == 0)
        return 0;
    uint64_t point = limit * (uint64_t)(percent != 0 ? percent : DEFAULT_REFRESH_PERCENT) / 100;
    return MAX(MIN(point, limit - 1), 1);
}

static bool read_parameters(struct reading *reading, const struct row *action,
                            const struct column *name, struct terms *terms)
{
    if (terms->proposals->len > PROPOSALS_MAX)
        return refuse(reading->fault, action, NULL,
                      "has more proposals than IKE can carry. Keep at most %d.", PROPOSALS_MAX);
    int64_t seconds_percent = 0;
    int64_t octets_percent = 0;
    if (row_text(action, name)[0] != '\0') {
        const struct row *row =
            reading_follow(reading, action, name, &ipiaSaNegotiationParametersTable);
        if (row == NULL)
            return false;
        if (speaks_ikev1(reading) && (row_number(row, &ipiaSaNegParamMinLifetimeSecs) != 0 ||
                                      row_number(row, &ipiaSaNegParamMinLifetimeKB) != 0))
            return refuse(reading->fault, row, NULL,
                          "charon takes any lifetime that an IKEv1 peer offers. Use 0 for both "
                          "minimums, or IKEv2.");
        seconds_percent = row_number(row, &ipiaSaNegParamRefreshThreshSecs);
        octets_percent = row_number(row, &ipiaSaNegParamRefreshThresholdKB);
        terms->idle_seconds = (uint32_t)row_number(row, &ipiaSaNegParamIdleDurationSecs);
    }
    terms->rekey.seconds = refresh_point(terms->lifetime.seconds, seconds_percent);
    terms->rekey.octets = refresh_point(terms->lifetime.octets, octets_percent);
    return true;
}

static const struct cipher *cipher_of(const struct row *proposal)
{
    return cipher_for_ike((uint32_t)row_number(proposal, &ipiaIkePropCipherAlgorithm));
}

static const struct hash *hash_of(const struct row *proposal)
{
    return hash_for_ike((uint32_t)row_number(proposal, &ipiaIkePropHashAlgorithm));
}

static const char *group_of(const struct row *row, const struct column *column)
{
    return dh_group_keyword((uint32_t)row_number(row, column));
}

/* IKEv1 carries one key length in a proposal, and charon leaves out the others. */
static void propose(const struct reading *reading, struct terms *terms, const char *prefix,
                    const struct transform *transform, const char *suffix)
{
    static const unsigned lengths[] = {256, 192, 128};
    const struct cipher *cipher = transform->cipher;
    bool one_by_one =
        speaks_ikev1(reading) && transform->key_bits == 0 && cipher != NULL && cipher->mode != NULL;
    for (size_t i = 0; i < (one_by_one ? G_N_ELEMENTS(lengths) : 1); i++) {
        g_autofree char *keywords = algorithms_keywords(
            cipher, one_by_one ? lengths[i] : transform->key_bits, transform->integrity);
        g_ptr_array_add(terms->proposals, g_strconcat(prefix, keywords, suffix, NULL));
    }
}

/* Appends "-" and the keyword of each distinct Diffie-Hellman group to `groups`. */
static bool read_ike_proposals(struct reading *reading, const struct row *action, GString *groups)
{
    struct terms *terms = &reading->tunnel->ike.terms;
    struct key list = key_of_name(reading->tunnel->ike.name);
    store_each (row, reading->store, &ipiaIkeActionProposalsTable, &list) {
        const struct row *proposal =
            reading_follow(reading, row, &ipiaIkeActPropName, &ipiaIkeProposalTable);
        if (proposal == NULL)
            return false;
        const struct cipher *cipher = cipher_of(proposal);
        if (speaks_ikev1(reading) && cipher->ike_number > IKEV2_CIPHERS)
            return refuse(reading->fault, proposal, &ipiaIkePropCipherAlgorithm,
                          "IKEv1 has no such cipher. Use AES-CBC (7), or IKEv2.");
        const struct hash *hash = hash_of(proposal);
        const char *group = group_of(proposal, &ipiaIkePropDhGroup);
        struct transform algorithms = {
            .cipher = cipher,
            .key_bits = (unsigned)row_number(proposal, &ipiaIkePropCipherKeyLength),
            .integrity = cipher->icv_bits == 0 ? hash : NULL,
        };
        g_autofree char *exchange = g_strdup_printf("-prf%s-%s", hash->keyword, group);
        propose(reading, terms, "", &algorithms, exchange);
        limit_life(terms, (struct lifetime){.seconds = (uint64_t)row_number(
                                                proposal, &ipiaIkePropMaxLifetimeSecs)});
        if (g_strrstr(groups->str, group) == NULL)
            g_string_append_printf(groups, "-%s", group);
    }
    return terms->proposals->len > 0 ||
           refuse(reading->fault, action, NULL,
                  "has no active proposal. Add a row to ipiaIkeActionProposalsTable.");
}

bool ike_action_proposes(struct store *store, const struct row *ike_action, int64_t authentication)
{
    struct key list;
    row_key(ike_action, &list);
    store_each (row, store, &ipiaIkeActionProposalsTable, &list) {
        const struct row *proposal =
            store_named(store, &ipiaIkeProposalTable, row_text(row, &ipiaIkeActPropName));
        if (proposal != NULL &&
            row_number(proposal, &ipiaIkePropAuthenticationMethod) == authentication)
            return true;
    }
    return false;
}

static void transforms_named_by(const struct row *proposal, struct target *target)
{
    uint32_t protocol = row_index_number(proposal, &ipiaIpsecPropProtocolId);
    target->table = transform_table(protocol) != NULL ? &ipiaIpsecTransformsTable : NULL;
    target->key.length = 0;
    key_add_number(&target->key, protocol);
    key_add_name(&target->key, row_text(proposal, &ipiaIpsecPropTransformsName));
}

/* charon has one lifetime and one window for all of a child's proposals, so the strictest holds. */
static bool add_transform(struct reading *reading, const struct row *row, const char *pfs)
{
    struct child *child = &reading->tunnel->child;
    struct transform transform = transform_of(row);
    if (transform.protocol == IPPROTO_COMP) {
        reading->tunnel->compressed = true;
        child->terms.lifetime = lifetime_least(child->terms.lifetime, transform.lifetime);
        return true;
    }
    if (speaks_ikev1(reading) && transform.cipher != NULL &&
        g_str_has_prefix(transform.cipher->keyword, "chacha"))
        return refuse(reading->fault, row, &ipsaEspTranCipherTransformId,
                      "IKEv1 has no such cipher. Use AES, or IKEv2.");
    propose(reading, &child->terms, transform.protocol == IPPROTO_AH ? AH_PROPOSAL : "", &transform,
            pfs);
    limit_life(&child->terms, transform.lifetime);
    if (transform.replay_window != 0 &&
        (child->replay_window == 0 || transform.replay_window < child->replay_window))
        child->replay_window = transform.replay_window;
    return true;
}

static bool read_transforms(struct reading *reading, const struct row *proposal, const char *pfs)
{
    struct target transforms;
    transforms_named_by(proposal, &transforms);
    const struct table *table =
        transform_table(row_index_number(proposal, &ipiaIpsecPropProtocolId));
    store_each (row, reading->store, &ipiaIpsecTransformsTable, &transforms.key) {
        const struct row *transform =
            reading_follow(reading, row, &ipiaIpsecTranTransformName, table);
        if (transform == NULL || !add_transform(reading, transform, pfs))
            return false;
    }
    return true;
}

/* The rows of one priority are one proposal, whose protocols all apply. */
static bool check_combination(struct reading *reading, const struct row *row)
{
    struct key key;
    row_key(row, &key);
    uint32_t *protocol = &key.ids[key.length - 1];
    unsigned protections = 0;
    for (*protocol = PROTOCOL_AH; *protocol <= PROTOCOL_ESP; ++*protocol)
        protections += store_first(reading->store, &ipiaIpsecProposalsTable, &key) != NULL;
    return protections == 1 ||
           refuse(reading->fault, row, NULL,
                  "charon negotiates either AH or ESP, with or without IPComp. Give each priority "
                  "one of the two.");
}

static bool read_child_proposals(struct reading *reading, const struct row *action, const char *pfs)
{
    const struct child *child = &reading->tunnel->child;
    struct key list = key_of_name(row_text(action, &ipiaIpsecActProposalsName));
    store_each (row, reading->store, &ipiaIpsecProposalsTable, &list) {
        if (!check_combination(reading, row) || !read_transforms(reading, row, pfs))
            return false;
    }
    reading->incomplete |= child->terms.proposals->len == 0;
    return child->terms.proposals->len > 0;
}

bool read_proposals(struct reading *reading, const struct row *ike_action,
                    const struct row *ipsec_action)
{
    struct tunnel *tunnel = reading->tunnel;
    g_autoptr(GString) pfs = g_string_new(NULL);
    if (!read_ike_proposals(reading, ike_action, pfs))
        return false;
    if (!row_flag(ipsec_action, &ipiaIpsecActUsePfs))
        g_string_truncate(pfs, 0);
    else if (!row_flag(ipsec_action, &ipiaIpsecActUseIkeGroup))
        g_string_printf(pfs, "-%s", group_of(ipsec_action, &ipiaIpsecActGroupId));

    return read_child_proposals(reading, ipsec_action, pfs->str) &&
           read_parameters(reading, ike_action, &ipiaIkeActParametersName, &tunnel->ike.terms) &&
           read_parameters(reading, ipsec_action, &ipiaIpsecActParametersName,
                           &tunnel->child.terms);
}

bool check_dh_group(const struct row *row, const struct column *column, struct fault *fault)
{
    return group_of(row, column) != NULL ||
           refuse(fault, row, column,
                  "is an unknown group. Use 14 to 18 (MODP), 19 to 21 (ECP), 31 (Curve25519) "
                  "or 32 (Curve448).");
}

static bool check_ike_proposal(struct store *store, const struct row *row, struct fault *fault)
{
    if (cipher_of(row) == NULL)
        return refuse(fault, row, &ipiaIkePropCipherAlgorithm,
                      "is unknown. Use AES-CBC (7), AES-CTR (65013), AES-GCM (65018 to "
                      "65020) or ChaCha20-Poly1305 (65028).");
    if (hash_of(row) == NULL)
        return refuse(fault, row, &ipiaIkePropHashAlgorithm,
                      "is unknown. Use SHA-256, -384 or -512 (4, 5 or 6), or SHA-1 (2).");
    return check_dh_group(row, &ipiaIkePropDhGroup, fault) && check_strength(store, row, fault) &&
           check_cipher_key(row, cipher_of(row), &ipiaIkePropCipherKeyLength,
                            &ipiaIkePropCipherKeyRounds, fault);
}

static bool check_authentication(const struct column *column, struct value value,
                                 struct fault *fault)
{
    return column != &ipiaIkePropAuthenticationMethod || value.number == AUTH_PRESHARED_KEY ||
           value.number == AUTH_RSA || value.number == AUTH_ECDSA ||
           refuse_as(fault, REFUSAL_WRONG_VALUE, NULL, column,
                     "is no method that charon has. Use a pre-shared key (1), RSA signatures (3) "
                     "or ECDSA signatures (8).");
}

const struct table_rules ike_proposal_rules = {
    .table = &ipiaIkeProposalTable,
    .fixed =
        (const struct fixed[]){
            {&ipiaIkePropLifetimeDerivedKeys, 0,
             "charon does not count derived keys. Use 0, and limit the lifetime in seconds."},
            {&ipiaIkePropMaxLifetimeKB, 0,
             "charon does not count an IKE SA's octets. Use 0, and limit the lifetime in seconds."},
            {0},
        },
    .optional =
        (const struct column *const[]){
            &ipiaIkePropCipherKeyLength,
            &ipiaIkePropCipherKeyRounds,
            &ipiaIkePropPrfAlgorithm,
            &ipiaIkePropVendorId,
            &ipiaIkePropMaxLifetimeSecs,
            NULL,
        },
    .initial =
        (const struct initial[]){{&ipiaIkePropAuthenticationMethod, AUTH_PRESHARED_KEY}, {0}},
    .check_value = check_authentication,
    .check = check_ike_proposal,
};

const struct table_rules ike_proposal_list_rules = {
    .table = &ipiaIkeActionProposalsTable,
    .links =
        (const struct link[]){{&ipiaIkeActPropName, .table = &ipiaIkeProposalTable, .strict = true},
                              {0}},
};

static bool check_protocol(const struct row *row, const struct column *index, struct fault *fault)
{
    return transform_table(row_index_number(row, index)) != NULL ||
           refuse(fault, row, NULL,
                  "is of no known protocol. As %s, use AH (2), ESP (3) or IPComp (4).",
                  index->name);
}

static bool check_child_proposal(struct store *store G_GNUC_UNUSED, const struct row *row,
                                 struct fault *fault)
{
    return check_protocol(row, &ipiaIpsecPropProtocolId, fault);
}

const struct table_rules child_proposal_rules = {
    .table = &ipiaIpsecProposalsTable,
    .links =
        (const struct link[]){
            {&ipiaIpsecPropTransformsName, .resolve = transforms_named_by, .strict = true}, {0}},
    .check = check_child_proposal,
};

static void transform_named_by(const struct row *item, struct target *target)
{
    target->table = transform_table(row_index_number(item, &ipiaIpsecTranType));
    target->key = key_of_name(row_text(item, &ipiaIpsecTranTransformName));
}

static bool check_transform_item(struct store *store G_GNUC_UNUSED, const struct row *row,
                                 struct fault *fault)
{
    return check_protocol(row, &ipiaIpsecTranType, fault);
}

const struct table_rules transform_list_rules = {
    .table = &ipiaIpsecTransformsTable,
    .links =
        (const struct link[]){{&ipiaIpsecTranTransformName, .resolve = transform_named_by}, {0}},
    .check = check_transform_item,
};

/* In IKEv2 a peer proposes no lifetime, so none can fall short of the minimums. */
const struct table_rules negotiation_rules = {
    .table = &ipiaSaNegotiationParametersTable,
    .optional =
        (const struct column *const[]){
            &ipiaSaNegParamMinLifetimeSecs,
            &ipiaSaNegParamMinLifetimeKB,
            &ipiaSaNegParamRefreshThreshSecs,
            &ipiaSaNegParamRefreshThresholdKB,
            &ipiaSaNegParamIdleDurationSecs,
            NULL,
        },
};
