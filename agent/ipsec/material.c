#include "ipsec/material.h"

#include "ipsec/vici_message.h"
#include "plan/tunnel.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

static GHashTable *living; /* the materials, by source */

GPtrArray *certificates_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)X509_free);
}

void certificates_add(GPtrArray *certificates, X509 *certificate)
{
    X509_up_ref(certificate);
    g_ptr_array_add(certificates, certificate);
}

bool certificates_hold(const GPtrArray *certificates, const X509 *certificate)
{
    for (unsigned i = 0; i < certificates->len; i++) {
        if (X509_cmp(certificates->pdata[i], certificate) == 0)
            return true;
    }
    return false;
}

/* Nothing may follow the object: material without a key can be read back, so it must be wholly
 * public. */
static bool take_der(struct material *material, const uint8_t *der, long size)
{
    const uint8_t *end = der;
    X509 *certificate = d2i_X509(NULL, &end, size);
    if (certificate != NULL) {
        g_ptr_array_add(material->certificates, certificate);
        return end == der + size && size <= VICI_VALUE_MAX;
    }
    end = der;
    X509_CRL *crl = d2i_X509_CRL(NULL, &end, size);
    if (crl != NULL) {
        g_ptr_array_add(material->crls, crl);
        return end == der + size;
    }
    end = der;
    return material->key == NULL && size <= VICI_VALUE_MAX &&
           (material->key = d2i_AutoPrivateKey(NULL, &end, size)) != NULL && end == der + size;
}

static bool take_pem(struct material *material, const char *text, size_t size)
{
    static const char opening[] = "-----BEGIN ";
    unsigned expected = 0;
    for (const char *at = text; (at = memmem(at, size - (at - text), opening, strlen(opening)));
         at++)
        expected++;

    BIO *input = BIO_new_mem_buf(text, (int)size);
    char *label = NULL;
    char *header = NULL;
    uint8_t *der = NULL;
    long length = 0;
    unsigned taken = 0;
    while (PEM_read_bio(input, &label, &header, &der, &length) == 1) {
        taken += strcmp(label, PEM_STRING_ECPARAMETERS) == 0 || take_der(material, der, length);
        OPENSSL_free(label);
        OPENSSL_free(header);
        OPENSSL_clear_free(der, (size_t)length);
    }
    BIO_free(input);
    return taken > 0 && taken == expected;
}

static void material_clear(void *data)
{
    struct material *material = data;
    g_hash_table_remove(living, material->source);
    g_bytes_unref(material->source);
    g_ptr_array_unref(material->certificates);
    g_ptr_array_unref(material->crls);
    EVP_PKEY_free(material->key);
}

struct material *material_parse(GBytes *source)
{
    enum { DER_SEQUENCE = 0x30 };
    if (living == NULL)
        living = g_hash_table_new(g_bytes_hash, g_bytes_equal);
    struct material *material = g_hash_table_lookup(living, source);
    if (material != NULL)
        return material_ref(material);

    material = g_rc_box_new0(struct material);
    material->source = g_bytes_ref(source);
    material->certificates = certificates_new();
    material->crls = g_ptr_array_new_with_free_func((GDestroyNotify)X509_CRL_free);
    g_hash_table_insert(living, source, material);

    size_t size = 0;
    const uint8_t *bytes = g_bytes_get_data(source, &size);
    bool whole =
        size != 0 && (bytes[0] == DER_SEQUENCE ? take_der(material, bytes, (long)size)
                                               : take_pem(material, (const char *)bytes, size));
    ERR_clear_error();
    if (!whole)
        g_clear_pointer(&material, material_unref);
    return material;
}

struct material *material_ref(struct material *material)
{
    return g_rc_box_acquire(material);
}

void material_unref(struct material *material)
{
    if (material != NULL)
        g_rc_box_release_full(material, material_clear);
}

GPtrArray *materials_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)material_unref);
}

X509 *material_certificate(const struct material *material)
{
    return material != NULL && material->certificates->len > 0 ? material->certificates->pdata[0]
                                                               : NULL;
}

GBytes *material_key_der(const struct material *material)
{
    uint8_t *der = NULL;
    int size = i2d_PrivateKey(material->key, &der);
    g_assert(size > 0);
    GBytes *secret = secret_new(der, (size_t)size);
    OPENSSL_clear_free(der, (size_t)size);
    return secret;
}

static struct digest_text in_hex(const uint8_t *digest, unsigned size)
{
    struct digest_text hex = {""};
    for (size_t i = 0; i < size; i++)
        g_snprintf(hex.text + 2 * i, 3, "%02x", digest[i]);
    return hex;
}

struct digest_text digest_text_of(const void *bytes, size_t size)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    EVP_Digest(bytes, size, digest, &length, EVP_sha256(), NULL);
    return in_hex(digest, length);
}

X509 *certificate_parse(const void *der, size_t size)
{
    const uint8_t *bytes = der;
    return d2i_X509(NULL, &bytes, (long)size);
}

GBytes *certificate_der(const X509 *certificate)
{
    int size = i2d_X509(certificate, NULL);
    g_assert(size > 0);
    uint8_t *der = g_malloc((size_t)size);
    i2d_X509(certificate, &(uint8_t *){der});
    return g_bytes_new_take(der, (size_t)size);
}

struct digest_text certificate_fingerprint(const X509 *certificate)
{
    g_autoptr(GBytes) der = certificate_der(certificate);
    return digest_text_of(g_bytes_get_data(der, NULL), g_bytes_get_size(der));
}

struct digest_text certificate_key_id(const X509 *certificate)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    X509_pubkey_digest(certificate, EVP_sha1(), digest, &length);
    return in_hex(digest, length);
}

bool certificate_is_ca(X509 *certificate)
{
    return (X509_get_extension_flags(certificate) & EXFLAG_CA) != 0;
}

bool certificate_is_root(X509 *certificate)
{
    return (X509_get_extension_flags(certificate) & EXFLAG_SS) != 0;
}
