#include "plan/tunnel.h"

#include "ipsec/pki.h"

#include <string.h>

struct secret {
    size_t size;
    uint8_t bytes[];
};

static void secret_free(void *data)
{
    struct secret *secret = data;
    explicit_bzero(secret->bytes, secret->size);
    g_free(secret);
}

GBytes *secret_new(const void *bytes, size_t size)
{
    struct secret *secret = g_malloc(sizeof *secret + size);
    secret->size = size;
    memcpy(secret->bytes, bytes, size);
    return g_bytes_new_with_free_func(secret->bytes, size, secret_free, secret);
}

struct tunnel *tunnel_new(enum tunnel_kind kind, const char *name)
{
    struct tunnel *tunnel = g_new0(struct tunnel, 1);
    tunnel->kind = kind;
    tunnel->name = g_strdup(name);
    tunnel->ike.terms.proposals = g_ptr_array_new_with_free_func(g_free);
    tunnel->child.terms.proposals = g_ptr_array_new_with_free_func(g_free);
    tunnel->local_selectors = g_array_new(FALSE, FALSE, sizeof(struct prefix));
    tunnel->remote_selectors = g_array_new(FALSE, FALSE, sizeof(struct prefix));
    return tunnel;
}

static void bundle_clear(struct bundle *bundle)
{
    for (unsigned i = 0; i < bundle->count; i++) {
        g_bytes_unref(bundle->sas[i].cipher_key);
        g_bytes_unref(bundle->sas[i].integrity_key);
    }
}

void tunnel_free(struct tunnel *tunnel)
{
    if (tunnel == NULL)
        return;
    g_free(tunnel->name);
    g_free(tunnel->obstacle);
    bundle_clear(&tunnel->inbound);
    bundle_clear(&tunnel->outbound);
    g_free(tunnel->ike.name);
    g_free(tunnel->ike.local_id);
    g_free(tunnel->ike.remote_id);
    g_free(tunnel->ike.remote.text);
    g_bytes_unref(tunnel->ike.psk);
    pki_free(tunnel->ike.pki);
    g_ptr_array_unref(tunnel->ike.terms.proposals);
    g_ptr_array_unref(tunnel->child.terms.proposals);
    g_free(tunnel->child.label);
    g_array_unref(tunnel->local_selectors);
    g_array_unref(tunnel->remote_selectors);
    g_free(tunnel);
}

void tunnel_obstruct(struct tunnel *tunnel, const char *format, ...)
{
    if (tunnel->obstacle != NULL)
        return;
    va_list arguments;
    va_start(arguments, format);
    tunnel->obstacle = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

static bool text_equal(const char *a, const char *b)
{
    return g_strcmp0(a, b) == 0;
}

static bool secret_equal(GBytes *a, GBytes *b)
{
    return a == NULL || b == NULL ? a == b : g_bytes_equal(a, b);
}

static bool lifetime_equal(struct lifetime a, struct lifetime b)
{
    return a.seconds == b.seconds && a.octets == b.octets;
}

static bool selectors_equal(const GArray *a, const GArray *b)
{
    return a->len == b->len &&
           (a->len == 0 || memcmp(a->data, b->data, a->len * sizeof(struct prefix)) == 0);
}

static bool static_sa_equal(const struct static_sa *a, const struct static_sa *b)
{
    return a->protocol == b->protocol && a->spi == b->spi && a->cipher == b->cipher &&
           a->integrity == b->integrity && secret_equal(a->cipher_key, b->cipher_key) &&
           secret_equal(a->integrity_key, b->integrity_key) &&
           lifetime_equal(a->lifetime, b->lifetime) && a->replay_window == b->replay_window;
}

static bool bundle_equal(const struct bundle *a, const struct bundle *b)
{
    bool equal = a->count == b->count;
    for (unsigned i = 0; equal && i < a->count; i++)
        equal = static_sa_equal(&a->sas[i], &b->sas[i]);
    return equal;
}

static bool terms_equal(const struct terms *a, const struct terms *b)
{
    if (a->proposals->len != b->proposals->len)
        return false;
    for (unsigned i = 0; i < a->proposals->len; i++) {
        if (!text_equal(a->proposals->pdata[i], b->proposals->pdata[i]))
            return false;
    }
    return lifetime_equal(a->lifetime, b->lifetime) && lifetime_equal(a->rekey, b->rekey) &&
           a->idle_seconds == b->idle_seconds;
}

static bool ike_equal(const struct ike *a, const struct ike *b)
{
    return text_equal(a->name, b->name) && text_equal(a->local_id, b->local_id) &&
           text_equal(a->remote_id, b->remote_id) && secret_equal(a->psk, b->psk) &&
           pki_equal(a->pki, b->pki) && a->version == b->version &&
           a->dpd_seconds == b->dpd_seconds && a->log_refusals == b->log_refusals &&
           terms_equal(&a->terms, &b->terms) && a->log == b->log;
}

static bool child_equal(const struct child *a, const struct child *b)
{
    return terms_equal(&a->terms, &b->terms) && a->replay_window == b->replay_window &&
           text_equal(a->label, b->label) && a->always_up == b->always_up &&
           memcmp(&a->service, &b->service, sizeof a->service) == 0 && a->autostart == b->autostart;
}

bool tunnel_equal(const struct tunnel *a, const struct tunnel *b)
{
    return a->kind == b->kind && a->number == b->number && text_equal(a->name, b->name) &&
           address_equal(&a->local, &b->local) && address_equal(&a->peer, &b->peer) &&
           text_equal(a->obstacle, b->obstacle) && a->transport == b->transport &&
           a->clear_df == b->clear_df && a->log == b->log && a->compressed == b->compressed &&
           bundle_equal(&a->inbound, &b->inbound) && bundle_equal(&a->outbound, &b->outbound) &&
           ike_equal(&a->ike, &b->ike) && child_equal(&a->child, &b->child) &&
           selectors_equal(a->local_selectors, b->local_selectors) &&
           selectors_equal(a->remote_selectors, b->remote_selectors);
}

/* A bit for each family that occurs. */
static unsigned families_of(const GArray *selectors)
{
    unsigned families = 0;
    for (unsigned i = 0; i < selectors->len; i++)
        families |= 1U << address_family(&g_array_index(selectors, struct prefix, i).address);
    return families;
}

bool tunnel_has_traffic(const struct tunnel *tunnel)
{
    return tunnel->transport ||
           (families_of(tunnel->local_selectors) & families_of(tunnel->remote_selectors)) != 0;
}
