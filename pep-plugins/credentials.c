#include "credentials.h"

#include <openssl/err.h>
#include <string.h>

bool credential_is_enabled(const struct row *credential)
{
    return row_number(credential, &ipsaCredAdminStatus) == ipsaCredAdminStatus_enabled;
}

bool credential_is_x509(const struct row *credential)
{
    return row_number(credential, &ipsaCredType) == ipsaCredType_x509;
}

/* The column, or else the segments. Gives NULL if one is missing between them. */
static GBytes *credential_value(struct store *store, const struct row *credential)
{
    struct value whole = row_value(credential, &ipsaCredCredential);
    struct key name;
    row_key(credential, &name);
    if (whole.size != 0 || store_first(store, &ipsaCredentialSegmentTable, &name) == NULL)
        return secret_new(whole.size != 0 ? whole.data : "", whole.size);

    uint32_t count = 0;
    size_t size = 0;
    g_autofree uint8_t *bytes = g_malloc(CREDENTIAL_OCTETS_MAX);
    bool unbroken = true;
    store_each (segment, store, &ipsaCredentialSegmentTable, &name) {
        struct value part = row_value(segment, &ipsaCredSegValue);
        unbroken &= row_index_number(segment, &ipsaCredSegIndex) == ++count &&
                    size + part.size <= CREDENTIAL_OCTETS_MAX;
        if (unbroken && part.size != 0) {
            memcpy(bytes + size, part.data, part.size);
            size += part.size;
        }
    }
    GBytes *value = unbroken ? secret_new(bytes, size) : NULL;
    explicit_bzero(bytes, size);
    return value;
}

bool credential_is_usable(struct reading *reading, const struct row *credential)
{
    if (!credential_is_enabled(credential))
        tunnel_obstruct(reading->tunnel,
                        "the credential \"%s\" is disabled; set its ipsaCredAdminStatus to enabled",
                        row_index_name(credential, &ipsaCredName).text);
    return credential_is_enabled(credential);
}

GBytes *read_secret(struct reading *reading, const struct row *credential)
{
    if (!credential_is_usable(reading, credential))
        return NULL;
    GBytes *secret =
        credential_is_x509(credential) ? NULL : credential_value(reading->store, credential);
    if (secret == NULL)
        tunnel_obstruct(reading->tunnel,
                        "the credential \"%s\" is no whole shared secret; check its ipsaCredType "
                        "and its segments",
                        row_index_name(credential, &ipsaCredName).text);
    return secret;
}

struct material *credential_material(struct store *store, const struct row *credential)
{
    if (credential == NULL || !credential_is_x509(credential))
        return NULL;
    g_autoptr(GBytes) value = credential_value(store, credential);
    return value != NULL ? material_parse(value) : NULL;
}

static bool is_strong(const EVP_PKEY *key)
{
    enum { RSA_BITS_MIN = 2048 };
    if (EVP_PKEY_is_a(key, "RSA"))
        return EVP_PKEY_get_bits(key) >= RSA_BITS_MIN;
    char curve[32] = "";
    return EVP_PKEY_is_a(key, "EC") && EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL) &&
           g_strv_contains((const char *[]){"prime256v1", "secp384r1", "secp521r1", NULL}, curve);
}

static const struct row *key_holder(struct store *store, const struct row *credential)
{
    const char *name = row_text(credential, &palisadeCredKeyName);
    return name[0] != '\0' ? store_named(store, &ipsaCredentialTable, name) : credential;
}

struct material *credential_key(struct store *store, const struct row *credential,
                                const X509 *certificate, struct fault *fault)
{
    const char *own = row_text(credential, &palisadeCredGatewayKey);
    const struct column *column = own[0] != '\0' ? &palisadeCredGatewayKey : &palisadeCredKeyName;
    g_autoptr(Material) material =
        own[0] != '\0' ? gateway_key_material(store_named(store, &palisadeKeyTable, own))
                       : credential_material(store, key_holder(store, credential));
    if (material == NULL || material->key == NULL)
        refuse(fault, credential, column,
               "the gateway needs the certificate's private key. Name an x509 credential that "
               "holds it, or a row of palisadeKeyTable.");
    else if (certificate == NULL || X509_check_private_key(certificate, material->key) != 1)
        refuse(
            fault, credential, column,
            "the private key does not fit the certificate. Give the key that it was issued for.");
    else if (!is_strong(material->key))
        refuse(fault, credential, column,
               "the key is weak or of an unknown kind. Use RSA with 2048 bits or more, or ECDSA on "
               "P-256, P-384 or P-521.");
    else
        return g_steal_pointer(&material);
    ERR_clear_error();
    return NULL;
}

static bool check_material(struct store *store, const struct row *row, GBytes *value,
                           struct fault *fault)
{
    g_autoptr(Material) material = material_parse(value);
    if (material == NULL)
        return refuse(fault, row, &ipsaCredCredential,
                      "is not X.509 material. Give certificates, CRLs or a private key without a "
                      "passphrase, in PEM, or one of them in DER.");
    const struct row *holder = key_holder(store, row);
    X509 *certificate = material_certificate(material);
    bool paired = holder == row ? material->key != NULL && certificate != NULL
                                : holder != NULL && credential_is_enabled(holder);
    paired |= row_text(row, &palisadeCredGatewayKey)[0] != '\0';
    g_autoptr(Material) key = paired ? credential_key(store, row, certificate, fault) : NULL;
    return !paired || key != NULL;
}

/* A credential is disabled while its segments arrive, so only an enabled one must be whole. */
static bool check_content(struct store *store, const struct row *row, struct fault *fault)
{
    if (!credential_is_enabled(row))
        return true;
    struct key name;
    row_key(row, &name);
    if (row_value(row, &ipsaCredCredential).size != 0 &&
        store_first(store, &ipsaCredentialSegmentTable, &name) != NULL)
        return refuse(fault, row, &ipsaCredCredential,
                      "the credential has segments too. Leave this empty, or destroy them.");
    g_autoptr(GBytes) value = credential_value(store, row);
    if (value == NULL)
        return refuse(fault, row, &ipsaCredAdminStatus,
                      "a segment is missing. Number them from 1, and enable the credential last.");
    return !credential_is_x509(row) || g_bytes_get_size(value) == 0 ||
           check_material(store, row, value, fault);
}

static bool check_credential(struct store *store, const struct row *row, struct fault *fault)
{
    if (row_text(row, &palisadeCredKeyName)[0] != '\0' &&
        row_text(row, &palisadeCredGatewayKey)[0] != '\0')
        return refuse(fault, row, &palisadeCredGatewayKey,
                      "a certificate has one key. Leave this or palisadeCredKeyName empty.");
    if (credential_is_x509(row))
        return check_content(store, row, fault);
    if (row_number(row, &ipsaCredType) != ipsaCredType_sharedSecret)
        return refuse(fault, row, &ipsaCredType,
                      "is no kind that charon can use. Use sharedSecret or x509.");
    static const struct column *const only_x509[] = {&ipsaCredMngName, &palisadeCredKeyName,
                                                     &palisadeCredGatewayKey};
    for (size_t i = 0; i < G_N_ELEMENTS(only_x509); i++) {
        if (row_text(row, only_x509[i])[0] != '\0')
            return refuse(fault, row, only_x509[i], "is for certificates. Leave this empty.");
    }
    return check_content(store, row, fault);
}

/* The content decides what is public, since a manager could change the type of a secret. */
static bool show_credential(struct store *store, const struct row *row, const struct column *column,
                            struct value *value)
{
    if (column != &ipsaCredCredential && column != &ipsaCredSize)
        return false;
    g_autoptr(Material) material = credential_material(store, row);
    if (material == NULL || material->key != NULL)
        return false;
    *value = column == &ipsaCredSize ? value_number((int64_t)g_bytes_get_size(material->source))
                                     : row_value(row, column);
    return true;
}

const struct table_rules credential_rules = {
    .table = &ipsaCredentialTable,
    .links =
        (const struct link[]){
            {&ipsaCredMngName, .table = &ipiaIpsecCredMngServiceTable},
            {&palisadeCredKeyName, .table = &ipsaCredentialTable},
            {&palisadeCredGatewayKey, .table = &palisadeKeyTable},
            {0},
        },
    .optional = (const struct column *const[]){&ipsaCredCredential, &ipsaCredSize, &ipsaCredMngName,
                                               &ipsaCredRemoteID, NULL},
    .secret = &ipsaCredCredential,
    .show = show_credential,
    .check = check_credential,
};

static bool check_segment_size(const struct column *column, struct value value, struct fault *fault)
{
    return column != &ipsaCredSegValue || value.size <= SEGMENT_OCTETS ||
           refuse_as(fault, REFUSAL_WRONG_LENGTH, NULL, column,
                     "a segment holds at most %d octets. Use more of them.", SEGMENT_OCTETS);
}

static bool check_segment_index(const struct row *before G_GNUC_UNUSED, const struct row *row,
                                struct fault *fault)
{
    return row_index_number(row, &ipsaCredSegIndex) <= SEGMENTS_MAX ||
           refuse_as(fault, REFUSAL_RESOURCE_UNAVAILABLE, row, &ipsaCredSegRowStatus,
                     "a credential has at most %d segments, or %d KiB. Use a smaller one.",
                     SEGMENTS_MAX, CREDENTIAL_OCTETS_MAX / OCTETS_PER_KB);
}

static bool check_segment(struct store *store, const struct row *row, struct fault *fault)
{
    const struct row *whole =
        store_named(store, &ipsaCredentialTable, row_index_name(row, &ipsaCredName).text);
    return whole == NULL || check_content(store, whole, fault);
}

/* No segment can be read: one of a key could be framed by others so as to pass for a certificate.
 */
const struct table_rules segment_rules = {
    .table = &ipsaCredentialSegmentTable,
    .secret = &ipsaCredSegValue,
    .check_value = check_segment_size,
    .check_edit = check_segment_index,
    .check = check_segment,
};
