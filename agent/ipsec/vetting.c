#include "ipsec/vetting.h"

#include "base/hash.h"
#include "ipsec/pki.h"

struct candidate {
    X509 *certificate;
    GArray *identities;
    uint64_t edition; /* that its arrival began */
    bool listed;      /* by charon, when it was last asked */
    bool useful;      /* it has been part of a chain that passed, and so outlasts charon's cache */
};

struct vetting {
    struct vici *vici;
    GHashTable *candidates; /* by DER */
    GPtrArray *links;       /* X509 *: the CAs among them */
    uint64_t edition;       /* counts the arrivals */
    bool stale;
};

static void candidate_free(void *data)
{
    struct candidate *candidate = data;
    X509_free(candidate->certificate);
    g_array_unref(candidate->identities);
    g_free(candidate);
}

struct vetting *vetting_new(struct vici *vici)
{
    struct vetting *vetting = g_new0(struct vetting, 1);
    vetting->vici = vici;
    vetting->candidates = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
                                                (GDestroyNotify)g_bytes_unref, candidate_free);
    vetting->links = g_ptr_array_new();
    vetting->stale = true;
    return vetting;
}

void vetting_free(struct vetting *vetting)
{
    g_hash_table_unref(vetting->candidates);
    g_ptr_array_unref(vetting->links);
    g_free(vetting);
}

void vetting_note_news(struct vetting *vetting)
{
    vetting->stale = true;
}

static void take_listed(struct vetting *vetting, const struct vici_node *data)
{
    g_autoptr(GBytes) der = g_bytes_new(data->text, data->size);
    struct candidate *candidate = g_hash_table_lookup(vetting->candidates, der);
    if (candidate == NULL) {
        X509 *certificate = certificate_parse(data->text, data->size);
        if (certificate == NULL)
            return;
        candidate = g_new(struct candidate, 1);
        *candidate =
            (struct candidate){certificate, identities_of(certificate), ++vetting->edition};
        g_hash_table_insert(vetting->candidates, g_steal_pointer(&der), candidate);
    }
    candidate->listed = true;
}

static gboolean sift(void *der G_GNUC_UNUSED, void *value, void *links)
{
    struct candidate *candidate = value;
    bool kept = candidate->listed || candidate->useful;
    candidate->listed = false;
    if (kept && certificate_is_ca(candidate->certificate))
        g_ptr_array_add(links, candidate->certificate);
    return !kept;
}

static void refresh(struct vetting *vetting)
{
    vetting->stale = false;
    g_autoptr(GByteArray) request = g_byte_array_new();
    vici_put(request, "type", "X509");
    g_autoptr(GPtrArray) listing = vici_list(vetting->vici, "list-certs", request, "list-cert");
    vetting->stale |= listing == NULL;
    for (unsigned i = 0; listing != NULL && i < listing->len; i++) {
        const struct vici_node *data = vici_find(listing->pdata[i], "data");
        if (data != NULL && data->text != NULL)
            take_listed(vetting, data);
    }
    g_ptr_array_set_size(vetting->links, 0);
    g_hash_table_foreach_remove(vetting->candidates, sift, vetting->links);
}

static bool may_claim(const struct candidate *candidate, const struct identity *claim)
{
    for (unsigned i = 0; i < candidate->identities->len; i++) {
        if (identity_matches(&g_array_index(candidate->identities, struct identity, i), claim->type,
                             claim->text))
            return !certificate_is_ca(candidate->certificate);
    }
    return false;
}

/* On a hub, one peer's certificate must not cost a signature check for each of the others. */
static bool has_news(const struct vetting *vetting, uint64_t edition, const struct identity *claim)
{
    GHashTableIter each;
    void *value = NULL;
    g_hash_table_iter_init(&each, vetting->candidates);
    while (edition != vetting->edition && g_hash_table_iter_next(&each, NULL, &value)) {
        const struct candidate *candidate = value;
        if (candidate->edition > edition &&
            (certificate_is_ca(candidate->certificate) || may_claim(candidate, claim)))
            return true;
    }
    return false;
}

static void keep(struct vetting *vetting, const GPtrArray *chain)
{
    for (unsigned i = 0; i < chain->len; i++) {
        g_autoptr(GBytes) der = certificate_der(chain->pdata[i]);
        struct candidate *candidate = g_hash_table_lookup(vetting->candidates, der);
        if (candidate != NULL)
            candidate->useful = true;
    }
}

/* The tunnels of a connection share an IKE SA, so its peer must satisfy them all. */
static const char *objection_to(struct vetting *vetting, const struct connection *connection,
                                X509 *certificate)
{
    const struct ike *shared = &connection->tunnel->ike;
    g_autoptr(GPtrArray) chain = pki_chain(shared->pki, certificate, vetting->links);
    for (unsigned i = 0; i < connection->members->len; i++) {
        const struct tracked *member = connection->members->pdata[i];
        const char *objection = pki_objection(member->tunnel->ike.pki, chain, &shared->remote);
        if (objection != NULL)
            return objection;
    }
    keep(vetting, chain);
    return NULL;
}

static bool holds_all(const GPtrArray *certificates, const GPtrArray *wanted)
{
    for (unsigned i = 0; i < wanted->len; i++) {
        if (!certificates_hold(certificates, wanted->pdata[i]))
            return false;
    }
    return true;
}

/* charon does not say which certificate an IKE SA rests on, so any doubt counts. */
static void compare(struct approval *now, const struct approval *former, bool many_peers)
{
    now->grown = former->grown;
    now->withdrawn = former->withdrawn;
    if (!now->enforced)
        return;
    if (former->certificates == NULL) {
        now->withdrawn = now->certificates->len == 0 || now->objection != NULL;
        return;
    }
    now->grown |= former->enforced && !holds_all(former->certificates, now->certificates);
    now->withdrawn |= !holds_all(now->certificates, former->certificates) ||
                      (!former->enforced && (many_peers || now->certificates->len == 0));
}

void vetting_judge(struct vetting *vetting, const struct connection *connection,
                   struct approval *approval)
{
    if (vetting->stale)
        refresh(vetting);

    const struct ike *ike = &connection->tunnel->ike;
    struct approval now = {.edition = vetting->edition};
    now.basis = hash_number(hash_number(1, ike->pki->longest_chain), ike->pki->criteria->hash);
    for (unsigned i = 0; i < connection->members->len; i++) {
        const struct pki *pki = ((struct tracked *)connection->members->pdata[i])->tunnel->ike.pki;
        now.basis = hash_number(now.basis, pki->condition->hash);
        now.enforced |= pki_needs_vetting(pki);
    }
    if (now.basis == approval->basis && !has_news(vetting, approval->edition, &ike->remote)) {
        approval->edition = now.edition;
        return;
    }

    now.certificates = certificates_new();
    GHashTableIter each;
    void *value = NULL;
    g_hash_table_iter_init(&each, vetting->candidates);
    while (g_hash_table_iter_next(&each, NULL, &value)) {
        const struct candidate *candidate = value;
        if (!may_claim(candidate, &ike->remote) ||
            X509_cmp(candidate->certificate, material_certificate(ike->pki->own)) == 0)
            continue;
        const char *objection = objection_to(vetting, connection, candidate->certificate);
        if (objection == NULL)
            certificates_add(now.certificates, candidate->certificate);
        else
            now.objection = objection;
    }
    compare(&now, approval, identity_is_pattern(&ike->remote));
    approval_clear(approval);
    *approval = now;
}

void approval_clear(struct approval *approval)
{
    g_clear_pointer(&approval->certificates, g_ptr_array_unref);
}
