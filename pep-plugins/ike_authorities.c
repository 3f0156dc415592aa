/* Certificate authorities (ipiaIpsecCredMngServiceTable), and what they have revoked. */
#include "ike_rows.h"

#include "base/hash.h"
#include "store/links.h"

#include <openssl/err.h>
#include <string.h>

static const struct row *credential_named(struct store *store, const struct row *row,
                                          const struct column *name)
{
    const char *text = row_text(row, name);
    return text[0] != '\0' ? store_named(store, &ipsaCredentialTable, text) : NULL;
}

/* The CA's certificate comes first. Gives NULL, and the fault, unless it fits the service. */
static struct material *authority_of(struct store *store, const struct row *service,
                                     struct fault *fault)
{
    g_autoptr(Material) material =
        credential_material(store, credential_named(store, service, &ipiaIcmsCredentialName));
    X509 *certificate = material_certificate(material);
    if (certificate == NULL || !certificate_is_ca(certificate)) {
        refuse(fault, service, &ipiaIcmsCredentialName,
               "the service needs its CA's certificate. Name an x509 credential that holds it.");
        return NULL;
    }
    struct value name = row_value(service, &ipiaIcmsDistinguishedName);
    g_autofree char *wanted = identity_text(ID_DN, name.data, name.size);
    g_autofree char *subject = dn_text(X509_get_subject_name(certificate));
    if (name.size == 0 || identity_matches(&(struct identity){ID_DN, subject}, ID_DN, wanted))
        return g_steal_pointer(&material);
    refuse(fault, service, &ipiaIcmsDistinguishedName,
           "is not the subject of the CA's certificate. Give that, as RFC 4514 text or in DER.");
    return NULL;
}

struct material *service_authority(struct store *store, const char *name)
{
    struct fault ignored;
    const struct row *service = store_named(store, &ipiaIpsecCredMngServiceTable, name);
    const struct row *credential =
        service != NULL ? credential_named(store, service, &ipiaIcmsCredentialName) : NULL;
    return credential != NULL && credential_is_enabled(credential)
               ? authority_of(store, service, &ignored)
               : NULL;
}

bool read_authorities(struct reading *reading, const struct row *credential, GPtrArray *authorities)
{
    while (row_text(credential, &ipsaCredMngName)[0] != '\0' && authorities->len < MAX_NESTING) {
        const struct row *service =
            reading_follow(reading, credential, &ipsaCredMngName, &ipiaIpsecCredMngServiceTable);
        if (service == NULL)
            return false;
        credential = credential_named(reading->store, service, &ipiaIcmsCredentialName);
        if (credential != NULL && !credential_is_usable(reading, credential))
            return true;
        reading->incomplete |=
            credential == NULL && row_text(service, &ipiaIcmsCredentialName)[0] != '\0';
        struct material *authority = authority_of(reading->store, service, reading->fault);
        if (authority == NULL)
            return false;
        g_ptr_array_add(authorities, authority);
    }
    return true;
}

static bool is_signed_by(X509_CRL *crl, const struct material *authority)
{
    bool verified = false;
    for (unsigned i = 0; !verified && i < authority->certificates->len; i++)
        verified = X509_CRL_verify(crl, X509_get0_pubkey(authority->certificates->pdata[i])) == 1;
    ERR_clear_error();
    return verified;
}

/* Gives NULL unless the row names an enabled credential with CRLs, all by this CA. */
static struct material *signed_crls(struct store *store, const struct row *row,
                                    const struct material *authority)
{
    const struct row *credential = credential_named(store, row, &palisadeCmcCredentialName);
    g_autoptr(Material) material = credential_material(store, credential);
    if (material == NULL || !credential_is_enabled(credential) || material->crls->len == 0)
        return NULL;
    for (unsigned i = 0; i < material->crls->len; i++) {
        if (!is_signed_by(material->crls->pdata[i], authority))
            return NULL;
    }
    return g_steal_pointer(&material);
}

static void read_crl(struct store *store, const struct row *row, const struct material *authority,
                     struct revocations *revocations, uint64_t *hash)
{
    struct digest_text issuer = certificate_fingerprint(material_certificate(authority));
    struct key list = {0};
    key_add_name(&list, row_index_name(row, &ipiaCmcCRLName).text);
    store_each (entry, store, &ipiaRevokedCertificateTable, &list) {
        uint32_t serial = row_index_number(entry, &ipiaRctCertSerialNumber);
        if (row_number(entry, &ipiaRctRevokedReason) == ipiaRctRevokedReason_removeFromCRL)
            continue;
        g_hash_table_add(revocations->serials, GUINT_TO_POINTER(serial));
        *hash = hash_number(hash_text(*hash, issuer.text), serial);
    }
    if (row_text(row, &palisadeCmcCredentialName)[0] == '\0')
        return;

    struct material *crls = signed_crls(store, row, authority);
    *hash = hash_text(*hash, issuer.text);
    revocations->unreadable |= crls == NULL;
    if (crls != NULL) {
        g_ptr_array_add(revocations->crls, crls);
        *hash =
            hash_bytes(*hash, g_bytes_get_data(crls->source, NULL), g_bytes_get_size(crls->source));
    }
}

/* To disable a CA's credential must not bring back what it has revoked. */
void read_revocations(struct store *store, struct criteria *criteria)
{
    uint64_t all = 0;
    store_each (service, store, &ipiaIpsecCredMngServiceTable, NULL) {
        g_autoptr(Material) authority =
            credential_material(store, credential_named(store, service, &ipiaIcmsCredentialName));
        if (material_certificate(authority) == NULL)
            continue;
        all = hash_text(all, certificate_fingerprint(material_certificate(authority)).text);
        struct revocations *revocations = criteria_add(criteria, authority);
        struct key name;
        row_key(service, &name);
        store_each (row, store, &ipiaCredMngCRLTable, &name)
            read_crl(store, row, authority, revocations, &criteria->hash);
    }
    if (criteria->hash != 0)
        criteria->hash = hash_number(criteria->hash, all);
}

static bool check_service(struct store *store, const struct row *row, struct fault *fault)
{
    const struct row *credential = credential_named(store, row, &ipiaIcmsCredentialName);
    if (credential == NULL || !credential_is_enabled(credential))
        return true;
    g_autoptr(Material) authority = authority_of(store, row, fault);
    return authority != NULL;
}

const struct table_rules service_rules = {
    .table = &ipiaIpsecCredMngServiceTable,
    .links = (const struct link[]){{&ipiaIcmsCredentialName, .table = &ipsaCredentialTable}, {0}},
    .optional = (const struct column *const[]){&ipiaIcmsDistinguishedName, &ipiaIcmsPolicyStatement,
                                               &ipiaIcmsCredentialName, NULL},
    .check = check_service,
};

static void service_of_crl(const struct row *row, struct target *target)
{
    target->table = &ipiaIpsecCredMngServiceTable;
    key_add_name(&target->key, row_index_name(row, &ipiaIcmsName).text);
}

static bool check_crl(struct store *store, const struct row *row, struct fault *fault)
{
    if (row_text(row, &palisadeCmcCredentialName)[0] == '\0')
        return true;
    g_autoptr(Material) authority =
        service_authority(store, row_index_name(row, &ipiaIcmsName).text);
    g_autoptr(Material) crls = authority != NULL ? signed_crls(store, row, authority) : NULL;
    return crls != NULL ||
           refuse(fault, row, &palisadeCmcCredentialName,
                  "holds no CRL that the service's CA has signed. Name an enabled x509 credential "
                  "that does.");
}

const struct table_rules crl_rules = {
    .table = &ipiaCredMngCRLTable,
    .links =
        (const struct link[]){
            {&ipiaCmcRowStatus, .resolve = service_of_crl},
            {&palisadeCmcCredentialName, .table = &ipsaCredentialTable},
            {0},
        },
    .optional = (const struct column *const[]){&ipiaCmcDistributionPoint, &ipiaCmcThisUpdate,
                                               &ipiaCmcNextUpdate, NULL},
    .check = check_crl,
};

/* A misspelt name would revoke nothing, and say nothing. */
static bool check_revoked(struct store *store, const struct row *row, struct fault *fault)
{
    struct name name = row_index_name(row, &ipiaCmcCRLName);
    store_each (crl, store, &ipiaCredMngCRLTable, NULL) {
        if (strcmp(row_index_name(crl, &ipiaCmcCRLName).text, name.text) == 0)
            return true;
    }
    return refuse(
        fault, row, &ipiaRctRowStatus,
        "no active row of ipiaCredMngCRLTable has this CRL's name. Create it first, or in "
        "the same SET.");
}

const struct table_rules revoked_rules = {
    .table = &ipiaRevokedCertificateTable,
    .optional = (const struct column *const[]){&ipiaRctRevokedDate, NULL},
    .check = check_revoked,
};
