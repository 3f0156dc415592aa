#include "ipsec/keyring.h"

#include <string.h>

/* charon knows a private key only by its hash, and a hand-written connection may use the same one.
 * So beside each key that it loads, the agent leaves a receipt: a named secret that nothing uses.
 */
#define RECEIPT_PREFIX "palisade:key:"

static GHashTable *names_in(const struct vici_node *reply, const char *prefix)
{
    GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    vici_each (item, vici_find(reply, "keys")) {
        if (item->text != NULL && g_str_has_prefix(item->text, prefix))
            g_hash_table_add(names, g_strdup(item->text + strlen(prefix)));
    }
    return names;
}

void keyring_open(struct keyring *keyring, struct vici *vici, const struct vici_node *secrets)
{
    struct vici_node *keys = vici_call(vici, "get-keys", NULL, NULL);
    *keyring = (struct keyring){vici, names_in(keys, ""), names_in(secrets, RECEIPT_PREFIX),
                                names_in(NULL, "")};
    vici_node_free(keys);
}

void keyring_close(struct keyring *keyring)
{
    g_hash_table_unref(keyring->held);
    g_hash_table_unref(keyring->own);
    g_hash_table_unref(keyring->needed);
}

static bool load_receipt(struct keyring *keyring, const char *id, GError **error)
{
    g_autofree char *name = g_strconcat(RECEIPT_PREFIX, id, NULL);
    g_autofree char *noise = g_uuid_string_random();
    g_autoptr(GByteArray) request = g_byte_array_new();
    vici_put(request, "id", "%s", name);
    vici_put(request, "type", "PPK");
    vici_put(request, "data", "%s", noise);
    vici_open_list(request, "owners");
    vici_put_item(request, name);
    vici_close_list(request);
    return vici_command(keyring->vici, "load-shared", request, error);
}

static bool load_key(struct keyring *keyring, const struct material *material, GError **error)
{
    g_autoptr(GBytes) der = material_key_der(material);
    g_autoptr(GByteArray) request = g_byte_array_new();
    vici_put(request, "type", EVP_PKEY_is_a(material->key, "RSA") ? "rsa" : "ecdsa");
    vici_put_bytes(request, "data", g_bytes_get_data(der, NULL), g_bytes_get_size(der));
    bool done = vici_command(keyring->vici, "load-key", request, error);
    explicit_bzero(request->data, request->len);
    return done;
}

bool keyring_need(struct keyring *keyring, const struct pki *pki, GError **error)
{
    struct digest_text id = certificate_key_id(material_certificate(pki->own));
    g_hash_table_add(keyring->needed, g_strdup(id.text));
    if (g_hash_table_contains(keyring->held, id.text))
        return true;
    if (!load_receipt(keyring, id.text, error) || !load_key(keyring, pki->key, error))
        return false;
    g_hash_table_add(keyring->held, g_strdup(id.text));
    keyring->refilled = true;
    return true;
}

static void unload(struct keyring *keyring, const char *command, const char *prefix, const char *id)
{
    g_autoptr(GByteArray) request = g_byte_array_new();
    vici_put(request, "id", "%s%s", prefix, id);
    vici_command(keyring->vici, command, request, NULL);
}

void keyring_sweep(struct keyring *keyring)
{
    GHashTableIter each;
    void *id = NULL;
    for (g_hash_table_iter_init(&each, keyring->own); g_hash_table_iter_next(&each, &id, NULL);) {
        if (g_hash_table_contains(keyring->needed, id))
            continue;
        unload(keyring, "unload-key", "", id);
        unload(keyring, "unload-shared", RECEIPT_PREFIX, id);
    }
}

static bool load_cas(struct keyring *keyring, const struct material *material, bool with_roots,
                     GError **error)
{
    for (unsigned i = 0; material != NULL && i < material->certificates->len; i++) {
        X509 *certificate = material->certificates->pdata[i];
        if (!certificate_is_ca(certificate) || (!with_roots && certificate_is_root(certificate)))
            continue;
        g_autoptr(GBytes) der = certificate_der(certificate);
        g_autoptr(GByteArray) request = g_byte_array_new();
        vici_put(request, "type", "X509");
        vici_put(request, "flag", "CA");
        vici_put_bytes(request, "data", g_bytes_get_data(der, NULL), g_bytes_get_size(der));
        if (!vici_command(keyring->vici, "load-cert", request, error))
            return false;
    }
    return true;
}

/* charon believes every root that it holds, so it gets only those that vouch for a peer. */
bool keyring_load_authorities(struct keyring *keyring, const struct pki *pki, GError **error)
{
    bool done =
        load_cas(keyring, pki->own, false, error) && load_cas(keyring, pki->peer, false, error);
    for (unsigned i = 0; done && i < pki->issuers->len; i++)
        done = load_cas(keyring, pki->issuers->pdata[i], false, error);
    for (unsigned i = 0; done && i < pki->authorities->len; i++)
        done = load_cas(keyring, pki->authorities->pdata[i], true, error);
    return done;
}
