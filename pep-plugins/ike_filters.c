/* The filters that ask about an IKE negotiation, and the actions that answer it.
 * plan/negotiations.c gives them their effect. */
#include "ike_rows.h"

#include "plan/planner.h"

#include <string.h>

static const struct expr *phase1(struct planner *planner, const struct row *row G_GNUC_UNUSED)
{
    return question_ask(planner->arena, TOPIC_PHASE, 1, "");
}

static const struct expr *phase2(struct planner *planner, const struct row *row G_GNUC_UNUSED)
{
    return question_ask(planner->arena, TOPIC_PHASE, 2, "");
}

const struct plugin phase1_filter_plugin = {.scalar = &ipiaIkePhase1Filter, .filter = phase1};
const struct plugin phase2_filter_plugin = {.scalar = &ipiaIkePhase2Filter, .filter = phase2};

static const struct expr *lower_identity(struct planner *planner, const struct row *row)
{
    enum identity_type type = row_number(row, &ipiaPeerIdFiltIdentityType);
    struct value value = row_value(row, &ipiaPeerIdFiltIdentityValue);
    g_autofree char *pattern = identity_text(type, value.data, value.size);
    return question_ask(planner->arena, TOPIC_IDENTITY, type, pattern);
}

static bool check_identity_filter(struct store *store G_GNUC_UNUSED, const struct row *row,
                                  struct fault *fault)
{
    int64_t type = row_number(row, &ipiaPeerIdFiltIdentityType);
    if (type == ID_NONE)
        return refuse(fault, row, &ipiaPeerIdFiltIdentityType,
                      "is reserved. Use the type of identity that the peer sends.");
    const char *text = value_as_text(row_value(row, &ipiaPeerIdFiltIdentityValue));
    struct prefix prefix;
    if ((type == ID_IPV4 || type == ID_IPV6) && strchr(text, '*') == NULL &&
        !(prefix_parse(text, &prefix) &&
          (address_family(&prefix.address) == FAMILY_IPV4) == (type == ID_IPV4)))
        return refuse(fault, row, &ipiaPeerIdFiltIdentityValue,
                      "could match no address of that type. Write an address, a prefix or a "
                      "pattern, as text.");
    return check_identity_type(row, &ipiaPeerIdFiltIdentityType, fault);
}

static const struct table_rules identity_filter_rules = {
    .table = &ipiaPeerIdentityFilterTable,
    .check = check_identity_filter,
};

const struct plugin identity_filter_plugin = {
    .table = &ipiaPeerIdentityFilterTable,
    .rules = (const struct table_rules *const[]){&identity_filter_rules, NULL},
    .filter = lower_identity,
};

/* Each of these gives a question's pattern, or NULL if the value is not of the field's kind. */

static char *secret_pattern(struct value value)
{
    return g_strdup(digest_text_of(value.data, value.size).text);
}

static char *certificate_pattern(struct value value)
{
    g_autoptr(GBytes) source = secret_new(value.data, value.size);
    g_autoptr(Material) material = material_parse(source);
    X509 *certificate = material_certificate(material);
    return certificate != NULL && material->key == NULL
               ? g_strdup(certificate_fingerprint(certificate).text)
               : NULL;
}

static char *serial_pattern(struct value value)
{
    const char *text = value_as_text(value);
    bool hex = g_str_has_prefix(text, "0x");
    text += hex ? 2 : 0;
    BIGNUM *serial = NULL;
    int used = hex ? BN_hex2bn(&serial, text) : BN_dec2bn(&serial, text);
    char *decimal = used > 0 && text[used] == '\0' ? BN_bn2dec(serial) : NULL;
    char *pattern = g_strdup(decimal);
    OPENSSL_free(decimal);
    BN_free(serial);
    return pattern;
}

static char *algorithm_pattern(struct value value)
{
    int algorithm = OBJ_txt2nid(value_as_text(value));
    char oid[128] = "";
    OBJ_obj2txt(oid, sizeof oid, OBJ_nid2obj(algorithm), 1);
    return algorithm != NID_undef ? g_strdup(oid) : NULL;
}

static char *dn_pattern(struct value value)
{
    return identity_text(ID_DN, value.data, value.size);
}

static char *name_pattern(struct value value)
{
    return identity_text(ID_FQDN, value.data, value.size);
}

static const struct field {
    int64_t credential_type;
    const char *name;
    enum topic topic;
    char *(*pattern)(struct value value);
    const char *form;
} fields[] = {
    {ipsaCredType_sharedSecret, "", TOPIC_SECRET, secret_pattern, "the key"},
    {ipsaCredType_x509, "", TOPIC_CERTIFICATE, certificate_pattern, "a certificate, in PEM or DER"},
    {ipsaCredType_x509, "serialNumber", TOPIC_SERIAL, serial_pattern,
     "a number, in decimal or after 0x"},
    {ipsaCredType_x509, "signatureAlgorithm", TOPIC_ALGORITHM, algorithm_pattern,
     "a name such as sha256WithRSAEncryption, or an OID"},
    {ipsaCredType_x509, "issuerName", TOPIC_ISSUER, dn_pattern, "a distinguished name"},
    {ipsaCredType_x509, "subjectName", TOPIC_SUBJECT, dn_pattern, "a distinguished name"},
    {ipsaCredType_x509, "subjectAltName", TOPIC_ALTERNATIVE_NAME, name_pattern, "a name"},
};

static const struct field *field_of(const struct row *row)
{
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        if (fields[i].credential_type == row_number(row, &ipiaCredFiltCredentialType) &&
            value_equal(value_text(fields[i].name), row_value(row, &ipiaCredFiltMatchFieldName)))
            return &fields[i];
    }
    return NULL;
}

static const struct expr *lower_credential(struct planner *planner, const struct row *row)
{
    const struct field *field = field_of(row);
    g_autofree char *pattern = field->pattern(row_value(row, &ipiaCredFiltMatchFieldValue));
    const struct expr *matches = question_ask(planner->arena, field->topic, 0, pattern);
    const char *service = row_text(row, &ipiaCredFiltAcceptCredFrom);
    if (service[0] == '\0')
        return matches;

    g_autoptr(Material) authority = service_authority(planner->store, service);
    if (authority == NULL)
        return &expr_broken;
    struct digest_text fingerprint = certificate_fingerprint(material_certificate(authority));
    return expr_and(planner->arena, matches,
                    question_ask(planner->arena, TOPIC_AUTHORITY, 0, fingerprint.text));
}

static bool matches_secret(const struct row *row)
{
    return row_number(row, &ipiaCredFiltCredentialType) == ipsaCredType_sharedSecret;
}

static bool check_credential_filter(struct store *store G_GNUC_UNUSED, const struct row *row,
                                    struct fault *fault)
{
    if (!matches_secret(row) && row_number(row, &ipiaCredFiltCredentialType) != ipsaCredType_x509)
        return refuse(fault, row, &ipiaCredFiltCredentialType,
                      "is no kind that a peer can show. Use sharedSecret or x509.");
    if (matches_secret(row) && row_value(row, &ipiaCredFiltAcceptCredFrom).size != 0)
        return refuse(fault, row, &ipiaCredFiltAcceptCredFrom,
                      "no CA issues shared secrets. Leave this out.");
    const struct field *field = field_of(row);
    if (field == NULL)
        return refuse(fault, row, &ipiaCredFiltMatchFieldName,
                      "is no field of that credential. Leave it empty or, for x509, use "
                      "serialNumber, signatureAlgorithm, issuerName, subjectName or "
                      "subjectAltName.");
    g_autofree char *pattern = field->pattern(row_value(row, &ipiaCredFiltMatchFieldValue));
    return pattern != NULL || refuse(fault, row, &ipiaCredFiltMatchFieldValue,
                                     "does not suit the field. Give %s.", field->form);
}

static bool show_credential_filter(struct store *store G_GNUC_UNUSED, const struct row *row,
                                   const struct column *column, struct value *value)
{
    if (column != &ipiaCredFiltMatchFieldValue)
        return false;
    *value = row_value(row, column);
    return !matches_secret(row) || !value->present;
}

static bool keep_secret(const struct row *before, const struct row *row, struct fault *fault)
{
    if (before == NULL || !matches_secret(before) || matches_secret(row))
        return true;
    return !row_value(before, &ipiaCredFiltMatchFieldValue).present ||
           refuse(fault, row, &ipiaCredFiltCredentialType,
                  "would make the secret in the row readable. Use a new row.");
}

static const struct table_rules credential_filter_rules = {
    .table = &ipiaCredentialFilterTable,
    .links =
        (const struct link[]){{&ipiaCredFiltAcceptCredFrom, .table = &ipiaIpsecCredMngServiceTable},
                              {0}},
    .optional = (const struct column *const[]){&ipiaCredFiltMatchFieldName,
                                               &ipiaCredFiltAcceptCredFrom, NULL},
    .secret = &ipiaCredFiltMatchFieldValue,
    .show = show_credential_filter,
    .check_edit = keep_secret,
    .check = check_credential_filter,
};

const struct plugin credential_filter_plugin = {
    .table = &ipiaCredentialFilterTable,
    .rules = (const struct table_rules *const[]){&credential_filter_rules, NULL},
    .filter = lower_credential,
};

const struct plugin reject_plugin = {
    .scalar = &ipiaRejectIKEAction,
    .constant = &(const struct action){.verdict = VERDICT_DROP, .rejects_ike = true}};
const struct plugin reject_log_plugin = {
    .scalar = &ipiaRejectIKEActionLog,
    .constant = &(const struct action){.verdict = VERDICT_DROP, .log = true, .rejects_ike = true}};

/* It protects no packet by itself. IKE with a tunnel's peer is exempt, and so never meets it. */
static bool lower_ike_action(struct store *store G_GNUC_UNUSED, const struct row *row,
                             struct action *action, struct fault *fault G_GNUC_UNUSED)
{
    *action = (struct action){.verdict = VERDICT_DROP, .keying = row};
    return true;
}

const struct plugin ike_action_plugin = {.table = &ipiaIkeActionTable, .action = lower_ike_action};
