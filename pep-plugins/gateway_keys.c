/* palisadeKeyTable: private keys that are made on the gateway, and requests to certify them. */
#include "credentials.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509_REQ, X509_REQ_free)

struct material *gateway_key_material(const struct row *row)
{
    if (row == NULL)
        return NULL;
    struct value der = row_value(row, &palisadeKeySecret);
    g_autoptr(GBytes) secret = secret_new(der.data, der.size);
    return material_parse(secret);
}

static bool has_key(const struct row *row)
{
    return row != NULL && row_value(row, &palisadeKeySecret).size != 0;
}

static struct row *make_key(const struct row *row)
{
    if (!row_is_active(row) || has_key(row))
        return NULL;
    bool small = row_number(row, &palisadeKeyAlgorithm) == palisadeKeyAlgorithm_ecdsaP256;
    g_autoptr(EVP_PKEY) key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", small ? "P-256" : "P-384");
    if (key == NULL)
        return NULL;
    g_autoptr(GBytes) der = material_key_der(&(struct material){.key = key});
    g_autofree struct value *values = g_new(struct value, palisadeKeyTable.column_count);
    row_values(row, values);
    values[palisadeKeySecret.slot] =
        value_bytes(g_bytes_get_data(der, NULL), g_bytes_get_size(der));
    struct key instance;
    row_key(row, &instance);
    return row_new(&palisadeKeyTable, &instance, values);
}

static bool check_key(const struct row *before, const struct row *row, struct fault *fault)
{
    if (row_is_active(row) && !has_key(row))
        return refuse_as(fault, REFUSAL_RESOURCE_UNAVAILABLE, row, &palisadeKeyRowStatus,
                         "OpenSSL cannot make the key. Check its configuration.");
    return !has_key(before) ||
           row_number(before, &palisadeKeyAlgorithm) == row_number(row, &palisadeKeyAlgorithm) ||
           refuse(fault, row, &palisadeKeyAlgorithm, "the key is made already. Create another.");
}

static bool check_identity(const struct column *column, struct value value, struct fault *fault)
{
    if (column != &palisadeKeyIdentity)
        return true;
    g_autofree char *name = g_strndup(value.data, value.size);
    return strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-") == value.size ||
           refuse_as(fault, REFUSAL_WRONG_VALUE, NULL, column,
                     "is no DNS name. Use letters, digits, dots, hyphens and underscores.");
}

static bool ask_for_name(X509_REQ *request, const char *identity)
{
    g_autofree char *name = g_strconcat("DNS:", identity, NULL);
    STACK_OF(X509_EXTENSION) *extensions = NULL;
    X509_EXTENSION *alternative = X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, name);
    bool done = alternative != NULL && X509v3_add_ext(&extensions, alternative, -1) != NULL &&
                X509_REQ_add_extensions(request, extensions) == 1 &&
                X509_NAME_add_entry_by_txt(X509_REQ_get_subject_name(request), "CN", MBSTRING_UTF8,
                                           (const uint8_t *)identity, -1, -1, 0) == 1;
    X509_EXTENSION_free(alternative);
    sk_X509_EXTENSION_pop_free(extensions, X509_EXTENSION_free);
    return done;
}

/* The request is signed when it is read, and its bytes last until the next one. */
static bool show_request(struct store *store G_GNUC_UNUSED, const struct row *row,
                         const struct column *column, struct value *value)
{
    static uint8_t der[SEGMENT_OCTETS];
    if (column != &palisadeKeyRequest || !has_key(row))
        return false;
    g_autoptr(Material) material = gateway_key_material(row);
    g_autoptr(X509_REQ) request = X509_REQ_new();
    bool made = material != NULL && X509_REQ_set_pubkey(request, material->key) == 1 &&
                ask_for_name(request, row_text(row, &palisadeKeyIdentity)) &&
                X509_REQ_sign(request, material->key, EVP_sha384()) > 0 &&
                i2d_X509_REQ(request, NULL) <= (int)sizeof der;
    ERR_clear_error();
    int size = made ? i2d_X509_REQ(request, &(uint8_t *){der}) : 0;
    *value = value_bytes(der, (size_t)MAX(size, 0));
    return true;
}

const struct table_rules gateway_key_rules = {
    .table = &palisadeKeyTable,
    .secret = &palisadeKeySecret,
    .check_value = check_identity,
    .show = show_request,
    .complete = make_key,
    .check_edit = check_key,
};
