#include "ipsec/pki.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

static void revocations_free(void *data)
{
    struct revocations *revocations = data;
    material_unref(revocations->authority);
    g_hash_table_unref(revocations->serials);
    g_ptr_array_unref(revocations->crls);
    g_free(revocations);
}

struct criteria *criteria_new(void)
{
    struct criteria *criteria = g_rc_box_new0(struct criteria);
    criteria->revocations = g_ptr_array_new_with_free_func(revocations_free);
    criteria->arena = arena_new();
    return criteria;
}

static void criteria_clear(void *data)
{
    struct criteria *criteria = data;
    g_ptr_array_unref(criteria->revocations);
    arena_free(criteria->arena);
}

void criteria_unref(struct criteria *criteria)
{
    g_rc_box_release_full(criteria, criteria_clear);
}

static struct revocations *revocations_by(const struct criteria *criteria, const X509 *authority)
{
    for (unsigned i = 0; i < criteria->revocations->len; i++) {
        struct revocations *revocations = criteria->revocations->pdata[i];
        if (X509_cmp(material_certificate(revocations->authority), authority) == 0)
            return revocations;
    }
    return NULL;
}

struct revocations *criteria_add(struct criteria *criteria, struct material *authority)
{
    struct revocations *revocations = revocations_by(criteria, material_certificate(authority));
    if (revocations != NULL)
        return revocations;
    revocations = g_new(struct revocations, 1);
    *revocations = (struct revocations){material_ref(authority), g_hash_table_new(NULL, NULL),
                                        materials_new()};
    g_ptr_array_add(criteria->revocations, revocations);
    return revocations;
}

struct pki *pki_new(void)
{
    struct pki *pki = g_new0(struct pki, 1);
    pki->issuers = materials_new();
    pki->authorities = materials_new();
    pki->condition = &expr_true;
    return pki;
}

void pki_free(struct pki *pki)
{
    if (pki == NULL)
        return;
    material_unref(pki->own);
    material_unref(pki->key);
    material_unref(pki->peer);
    g_ptr_array_unref(pki->issuers);
    g_ptr_array_unref(pki->authorities);
    g_clear_pointer(&pki->criteria, criteria_unref);
    g_free(pki);
}

static bool materials_equal(const GPtrArray *a, const GPtrArray *b)
{
    for (unsigned i = 0; i < a->len && a->len == b->len; i++) {
        if (a->pdata[i] != b->pdata[i])
            return false;
    }
    return a->len == b->len;
}

static uint64_t revoked_hash(const struct pki *pki)
{
    return pki->criteria != NULL ? pki->criteria->hash : 0;
}

bool pki_equal(const struct pki *a, const struct pki *b)
{
    if (a == NULL || b == NULL)
        return a == b;
    return a->own == b->own && a->key == b->key && materials_equal(a->issuers, b->issuers) &&
           a->peer == b->peer && materials_equal(a->authorities, b->authorities) &&
           a->longest_chain == b->longest_chain && revoked_hash(a) == revoked_hash(b) &&
           a->condition->hash == b->condition->hash;
}

bool pki_needs_vetting(const struct pki *pki)
{
    return pki->peer == NULL &&
           (pki->longest_chain != 0 || revoked_hash(pki) != 0 || pki->condition != &expr_true);
}

static void offer(const GPtrArray *certificates, X509_STORE *roots, STACK_OF(X509) * links)
{
    for (unsigned i = 0; certificates != NULL && i < certificates->len; i++) {
        X509 *certificate = certificates->pdata[i];
        if (roots != NULL && certificate_is_root(certificate))
            X509_STORE_add_cert(roots, certificate);
        else
            sk_X509_push(links, certificate);
    }
}

static void offer_authorities(const struct pki *pki, X509_STORE *roots, STACK_OF(X509) * links)
{
    for (unsigned i = 0; i < pki->authorities->len; i++)
        offer(((const struct material *)pki->authorities->pdata[i])->certificates, roots, links);

    /* A certificate that is believed for itself can still be revoked by a CA that issued it. */
    const GPtrArray *all = pki->criteria->revocations;
    for (unsigned i = 0; pki->authorities->len == 0 && i < all->len; i++)
        offer(((const struct revocations *)all->pdata[i])->authority->certificates, roots, links);
}

GPtrArray *pki_chain(const struct pki *pki, X509 *certificate, const GPtrArray *others)
{
    X509_STORE *roots = X509_STORE_new();
    STACK_OF(X509) *links = sk_X509_new_null();
    offer_authorities(pki, roots, links);
    offer(others, NULL, links);

    X509_STORE_CTX *context = X509_STORE_CTX_new();
    X509_STORE_CTX_init(context, roots, certificate, links);
    X509_STORE_CTX_set_flags(context, X509_V_FLAG_NO_CHECK_TIME);
    GPtrArray *chain = NULL;
    if (X509_verify_cert(context) == 1 || pki->authorities->len == 0) {
        chain = certificates_new();
        certificates_add(chain, certificate);
        STACK_OF(X509) *path = X509_STORE_CTX_get0_chain(context);
        for (int i = 1; i < sk_X509_num(path); i++)
            certificates_add(chain, sk_X509_value(path, i));
    }
    X509_STORE_CTX_free(context);
    sk_X509_free(links);
    X509_STORE_free(roots);
    ERR_clear_error();
    return chain;
}

static bool on_crl(const struct revocations *revocations, X509 *certificate)
{
    for (unsigned i = 0; i < revocations->crls->len; i++) {
        const GPtrArray *crls = ((const struct material *)revocations->crls->pdata[i])->crls;
        for (unsigned j = 0; j < crls->len; j++) {
            X509_REVOKED *entry = NULL;
            if (X509_CRL_get0_by_cert(crls->pdata[j], &entry, certificate) == 1)
                return true;
        }
    }
    return false;
}

static bool is_listed(const struct revocations *revocations, const X509 *certificate)
{
    uint64_t serial = 0;
    return ASN1_INTEGER_get_uint64(&serial, X509_get0_serialNumber(certificate)) == 1 &&
           serial <= UINT32_MAX &&
           g_hash_table_contains(revocations->serials, GUINT_TO_POINTER(serial));
}

/* A serial number names no issuer, so it is taken to be of the nearest CA that has a service. */
static const char *revocation_of(const struct criteria *criteria, const GPtrArray *chain,
                                 unsigned place)
{
    X509 *certificate = chain->pdata[place];
    bool nearest = true;
    for (unsigned above = place + 1; above < chain->len; above++) {
        const struct revocations *revocations = revocations_by(criteria, chain->pdata[above]);
        if (revocations == NULL)
            continue;
        if (revocations->unreadable)
            return "a CRL of the peer's CA is disabled or missing; enable it, or remove its row";
        if (on_crl(revocations, certificate) || (nearest && is_listed(revocations, certificate)))
            return place == 0 ? "the peer's certificate is revoked; issue it a new one"
                              : "a CA above the peer's certificate is revoked; issue it a new one";
        nearest = false;
    }
    return NULL;
}

static const char *misplacement_of(const struct pki *pki, const GPtrArray *chain)
{
    if (pki->authorities->len == 0)
        return NULL;
    const X509 *authority = material_certificate(pki->authorities->pdata[0]);
    for (unsigned below = 1; chain != NULL && below < chain->len; below++) {
        if (X509_cmp(chain->pdata[below], authority) != 0)
            continue;
        return pki->longest_chain == 0 || below <= pki->longest_chain
                   ? NULL
                   : "the peer's chain is too long; raise ipiaIcmsMaxChainLength";
    }
    return "the peer's certificate is not from the CA of its service; check ipsaCredMngName";
}

/* The peer may claim any of its names that the tunnel takes, so each must pass. */
static bool passes_filters(const struct pki *pki, const GPtrArray *chain,
                           const struct identity *claim)
{
    if (!identity_is_pattern(claim))
        return questions_hold(pki->condition, claim, chain);
    g_autoptr(GArray) names = identities_of(chain->pdata[0]);
    for (unsigned i = 0; i < names->len; i++) {
        const struct identity *name = &g_array_index(names, struct identity, i);
        if (identity_matches(name, claim->type, claim->text) &&
            !questions_hold(pki->condition, name, chain))
            return false;
    }
    return true;
}

const char *pki_objection(const struct pki *pki, const GPtrArray *chain,
                          const struct identity *claim)
{
    const char *objection = misplacement_of(pki, chain);
    for (unsigned i = 0; objection == NULL && i < chain->len; i++)
        objection = revocation_of(pki->criteria, chain, i);
    if (objection == NULL && !passes_filters(pki, chain, claim))
        objection = "an IKE filter turns the peer's certificate away; check the bound rules";
    return objection;
}
