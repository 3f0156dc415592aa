#include "certificates.h"

#include "ipsec/identity.h"
#include "ipsec/material.h"

#include <openssl/x509v3.h>
#include <string.h>

static GBytes *issue(EVP_PKEY *key, const char *subject, int extension, const char *value)
{
    g_autoptr(X509_NAME) own = dn_parse(subject, strlen(subject));
    g_autoptr(X509_NAME) issuer = dn_parse("CN=ca", strlen("CN=ca"));
    X509_EXTENSION *detail = X509V3_EXT_conf_nid(NULL, NULL, extension, value);
    X509 *certificate = X509_new();
    X509_set_version(certificate, X509_VERSION_3);
    X509_set_subject_name(certificate, own);
    X509_set_issuer_name(certificate, issuer);
    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 0);
    X509_set_pubkey(certificate, key);
    X509_add_ext(certificate, detail, -1);
    X509_sign(certificate, key, EVP_sha256());
    GBytes *der = certificate_der(certificate);
    X509_EXTENSION_free(detail);
    X509_free(certificate);
    return der;
}

GBytes *certificates_named(const char *name)
{
    static GHashTable *made;
    if (made == NULL) {
        EVP_PKEY *key = EVP_EC_gen("P-256");
        made = g_hash_table_new(g_str_hash, g_str_equal);
        g_hash_table_insert(made, "@authority",
                            issue(key, "CN=ca", NID_basic_constraints, "CA:TRUE"));
        g_hash_table_insert(made, "@certificate",
                            issue(key, "CN=oslo", NID_subject_alt_name, "DNS:oslo.example"));
        g_hash_table_insert(made, "@key", material_key_der(&(struct material){.key = key}));
        EVP_PKEY_free(key);
    }
    return g_hash_table_lookup(made, name);
}
