/* What an X.509 credential holds: certificates, CRLs and at most one private key. */
#pragma once

#include <glib.h>
#include <openssl/x509.h>
#include <stdbool.h>
#include <stdint.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509_NAME, X509_NAME_free)

struct material {
    GBytes *source;
    GPtrArray *certificates; /* X509 *; the first is the one that the credential stands for */
    GPtrArray *crls;         /* X509_CRL * */
    EVP_PKEY *key;
};

/* Takes one object in DER, or any number in PEM. Gives NULL for anything else, such as a key that
 * needs a passphrase. Equal sources give the same pointer, so a thousand
 * tunnels cost one parse. */
struct material *material_parse(GBytes *source);
struct material *material_ref(struct material *material);
void material_unref(struct material *material); /* takes NULL */

typedef struct material Material;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Material, material_unref)

GPtrArray *materials_new(void);

/* The first certificate, or NULL. */
X509 *material_certificate(const struct material *material);

/* The key in DER, wiped when the last reference goes. */
GBytes *material_key_der(const struct material *material);

struct digest_text {
    char text[2 * EVP_MAX_MD_SIZE + 1];
};

struct digest_text digest_text_of(const void *bytes, size_t size); /* SHA-256, in hex */

GPtrArray *certificates_new(void); /* owns a reference to each */
void certificates_add(GPtrArray *certificates, X509 *certificate);
bool certificates_hold(const GPtrArray *certificates, const X509 *certificate);

X509 *certificate_parse(const void *der, size_t size);
GBytes *certificate_der(const X509 *certificate);
struct digest_text certificate_fingerprint(const X509 *certificate);
struct digest_text certificate_key_id(const X509 *certificate); /* as charon names its key */
bool certificate_is_ca(X509 *certificate);
bool certificate_is_root(X509 *certificate);
