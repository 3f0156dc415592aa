#include "ipsec/connection.h"

#include "ipsec/pki.h"
#include "ipsec/vici_message.h"

#include <string.h>

enum {
    DPD_PATIENCE = 26,           /* seconds that an IKEv1 peer has to answer */
    SECONDS_MAX = INT32_MAX / 2, /* charon adds these to the time in 32 bits */
    NAME_DIGITS = 12,
};

/* charon gives the kernel an SA in at most 1,024 octets. The longest keys leave room for a bitmap
 * of this many packets. */
enum { WINDOW_MAX = 3584 };

static char *make_name(const char *action, const GByteArray *settings)
{
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(digest, (const uint8_t *)action, -1);
    g_checksum_update(digest, settings->data, settings->len);

    g_autofree char *plain = g_strdup(action);
    g_strcanon(plain, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-", '_');
    return g_strdup_printf(CONNECTION_PREFIX "%s-%.*s", plain, NAME_DIGITS,
                           g_checksum_get_string(digest));
}

static void put_number(GByteArray *message, const char *name, uint64_t number)
{
    vici_put(message, name, "%" G_GUINT64_FORMAT, number);
}

static void put_mark(GByteArray *message, const char *name, uint32_t value, uint32_t mask)
{
    vici_put(message, name, "0x%x/0x%x", value, mask);
}

static void put_texts(GByteArray *message, const char *name, const GPtrArray *texts)
{
    vici_open_list(message, name);
    for (unsigned i = 0; i < texts->len; i++)
        vici_put_item(message, texts->pdata[i]);
    vici_close_list(message);
}

static void put_prefixes(GByteArray *message, const char *name, const GArray *prefixes)
{
    vici_open_list(message, name);
    for (unsigned i = 0; i < prefixes->len; i++)
        vici_put_item(message, prefix_format(&g_array_index(prefixes, struct prefix, i)).text);
    vici_close_list(message);
}

static void put_address(GByteArray *message, const char *name, const struct address *address)
{
    if (address->size == 0)
        return;
    vici_open_list(message, name);
    vici_put_item(message, address_format(address).text);
    vici_close_list(message);
}

/* Ends that are configured alike rekey up to a twentieth early, so that they seldom collide. */
static uint64_t jitter(uint64_t rekey)
{
    return rekey / 20;
}

static void put_certificates(GByteArray *message, const char *name, void *const *certificates,
                             size_t count)
{
    vici_open_list(message, name);
    for (size_t i = 0; i < count; i++) {
        g_autoptr(GBytes) der = certificate_der(certificates[i]);
        vici_put_item_bytes(message, g_bytes_get_data(der, NULL), g_bytes_get_size(der));
    }
    vici_close_list(message);
}

static void put_first(GByteArray *message, const char *name, const struct material *material)
{
    put_certificates(message, name, material->certificates->pdata, 1);
}

static void put_own_proof(GByteArray *message, const struct ike *ike, bool with_certificate)
{
    vici_open_section(message, "local");
    vici_put(message, "auth", ike->pki != NULL ? "pubkey" : "psk");
    if (ike->local_id != NULL)
        vici_put(message, "id", "%s", ike->local_id);
    else if (ike->version == 1)
        vici_put(message, "id", "%%any"); /* with none, a responder looks for keys by address */
    if (ike->pki != NULL && with_certificate)
        put_first(message, "certs", ike->pki->own);
    vici_close_section(message);
}

static void put_peer_proof(GByteArray *message, const struct ike *ike, const GPtrArray *approved)
{
    const struct pki *pki = ike->pki;
    vici_open_section(message, "remote");
    vici_put(message, "auth", pki != NULL ? "rsa-2048-ecdsa-256" : "psk");
    vici_put(message, "id", "%s", ike->remote_id);
    if (pki != NULL && pki->authorities->len > 0)
        put_first(message, "cacerts", pki->authorities->pdata[0]);

    /* To charon an empty list would mean anyone. The CA's own certificate means nobody. */
    if (pki != NULL && pki->peer != NULL)
        put_first(message, "certs", pki->peer);
    else if (pki != NULL && approved != NULL && approved->len == 0)
        put_first(message, "certs", pki->authorities->pdata[0]);
    else if (approved != NULL)
        put_certificates(message, "certs", approved->pdata, approved->len);
    vici_close_section(message);
}

static GByteArray *ike_settings(const struct tunnel *tunnel, const GPtrArray *approved,
                                bool with_certificate)
{
    const struct ike *ike = &tunnel->ike;
    uint64_t rekey = MIN(ike->terms.rekey.seconds, SECONDS_MAX);
    uint64_t grace = MIN(ike->terms.lifetime.seconds - ike->terms.rekey.seconds, SECONDS_MAX / 2);

    GByteArray *message = g_byte_array_new();
    put_number(message, "version", ike->version);
    put_address(message, "local_addrs", &tunnel->local);
    put_address(message, "remote_addrs", &tunnel->peer);
    put_texts(message, "proposals", ike->terms.proposals);
    vici_put(message, "mobike", "no"); /* it would move SAs to addresses that are not exempt */
    vici_put(message, "send_certreq", ike->pki != NULL ? "yes" : "no");
    if (ike->pki != NULL)
        vici_put(message, "send_cert", "always");
    put_number(message, "dpd_delay", ike->dpd_seconds);
    if (ike->version == 1)
        put_number(message, "dpd_timeout", ike->dpd_seconds + DPD_PATIENCE);
    put_number(message, "rekey_time", rekey);
    put_number(message, "over_time", grace);
    put_number(message, "rand_time", jitter(rekey));

    put_own_proof(message, ike, with_certificate);
    put_peer_proof(message, ike, approved);
    return message;
}

/* Such a tunnel is between two hosts. */
static void put_service(GByteArray *message, const char *name, const struct tunnel *tunnel,
                        const GArray *selectors, uint16_t port)
{
    struct address_text host = {"dynamic"};
    if (!tunnel->transport)
        host = prefix_format(&g_array_index(selectors, struct prefix, 0));
    g_autofree char *selector =
        g_strdup_printf("%s[%u/%u-%u]", host.text, tunnel->child.service.protocol, port,
                        port != 0 ? port : UINT16_MAX);
    vici_open_list(message, name);
    vici_put_item(message, selector);
    vici_close_list(message);
}

/* charon joins the lists in the order that it reads them. */
static void put_child_proposals(GByteArray *message, const GPtrArray *proposals)
{
    for (unsigned i = 0; i < proposals->len;) {
        bool ah = g_str_has_prefix(proposals->pdata[i], AH_PROPOSAL);
        vici_open_list(message, ah ? "ah_proposals" : "esp_proposals");
        for (; i < proposals->len && g_str_has_prefix(proposals->pdata[i], AH_PROPOSAL) == ah; i++)
            vici_put_item(message, (char *)proposals->pdata[i] + (ah ? strlen(AH_PROPOSAL) : 0));
        vici_close_list(message);
    }
}

static GByteArray *child_settings(const struct tunnel *tunnel, const struct marks *marks)
{
    const struct child *child = &tunnel->child;
    uint32_t arrival = marks_arrival(marks, tunnel->number);

    GByteArray *message = g_byte_array_new();
    vici_put(message, "mode", tunnel->transport ? "transport" : "tunnel");
    if (child->service.protocol != 0) {
        put_service(message, "local_ts", tunnel, tunnel->local_selectors,
                    child->service.local_port);
        put_service(message, "remote_ts", tunnel, tunnel->remote_selectors,
                    child->service.remote_port);
    } else if (!tunnel->transport) {
        put_prefixes(message, "local_ts", tunnel->local_selectors);
        put_prefixes(message, "remote_ts", tunnel->remote_selectors);
    }
    if (child->label != NULL) {
        vici_put(message, "label", "%s", child->label);
        vici_put(message, "label_mode", "simple");
    }
    put_child_proposals(message, child->terms.proposals);
    if (tunnel->compressed)
        vici_put(message, "ipcomp", "yes");
    put_number(message, "life_time", MIN(child->terms.lifetime.seconds, SECONDS_MAX + 1));
    put_number(message, "rekey_time", MIN(child->terms.rekey.seconds, SECONDS_MAX));
    put_number(message, "rand_time", jitter(MIN(child->terms.rekey.seconds, SECONDS_MAX)));
    put_number(message, "life_bytes", child->terms.lifetime.octets);
    put_number(message, "rekey_bytes", child->terms.rekey.octets);
    put_number(message, "rand_bytes", jitter(child->terms.rekey.octets));
    put_number(message, "inactivity", MIN(child->terms.idle_seconds, SECONDS_MAX));
    put_number(message, "replay_window", MIN(child->replay_window, WINDOW_MAX));
    vici_put(message, "copy_df", tunnel->clear_df ? "no" : "yes");

    put_number(message, "reqid", tunnel_reqid(tunnel->number));
    put_number(message, "priority", PRIORITY_NEGOTIATED);
    put_mark(message, "mark_in", arrival, marks->arrival);
    put_mark(message, "set_mark_in", arrival, marks->arrival);
    put_mark(message, "mark_out", marks_departure(marks, tunnel->number), marks->departure);
    put_mark(message, "set_mark_out", 0, marks->all);

    /* The agent starts an always-up tunnel itself. With the action "start", charon would try only
     * once, and would close the SA when something unloads the connection. */
    vici_put(message, "start_action", tunnel->peer.size != 0 ? "trap" : "none");
    return message;
}

static void connection_free(void *data)
{
    struct connection *connection = data;
    g_free(connection->name);
    g_ptr_array_unref(connection->members);
    g_byte_array_unref(connection->request);
    g_free(connection);
}

static struct connection *connection_begin(const struct tunnel *tunnel)
{
    /* A renewed certificate, like a new pre-shared key, leaves the name and so the SAs alone. */
    g_autoptr(GByteArray) lasting = ike_settings(tunnel, NULL, false);
    g_autoptr(GByteArray) settings =
        tunnel->ike.pki != NULL ? ike_settings(tunnel, NULL, true) : g_byte_array_ref(lasting);
    struct connection *connection = g_new0(struct connection, 1);
    connection->name = make_name(tunnel->ike.name, lasting);
    connection->tunnel = tunnel;
    connection->members = g_ptr_array_new();
    connection->request = g_byte_array_new();

    vici_open_section(connection->request, connection->name);
    g_byte_array_append(connection->request, settings->data, settings->len);
    connection->children_at = connection->request->len;
    vici_open_section(connection->request, "children");
    return connection;
}

static void connection_add(struct connection *connection, struct tracked *tracked,
                           const struct marks *marks)
{
    g_autoptr(GByteArray) settings = child_settings(tracked->tunnel, marks);
    tracked->connection = connection;
    tracked->child_name = make_name(tracked->tunnel->name, settings);
    g_ptr_array_add(connection->members, tracked);

    vici_open_section(connection->request, tracked->child_name);
    g_byte_array_append(connection->request, settings->data, settings->len);
    vici_close_section(connection->request);
}

static void connection_end(void *name G_GNUC_UNUSED, void *value, void *data G_GNUC_UNUSED)
{
    struct connection *connection = value;
    vici_close_section(connection->request);
    vici_close_section(connection->request);
}

GHashTable *connections_gather(const GPtrArray *tracked, const struct marks *marks)
{
    GHashTable *by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, connection_free);
    g_autoptr(GHashTable) by_action = g_hash_table_new(g_str_hash, g_str_equal);

    for (unsigned i = 0; i < tracked->len; i++) {
        struct tracked *member = tracked->pdata[i];
        const struct tunnel *tunnel = member->tunnel;
        if (tunnel->kind != TUNNEL_NEGOTIATED || !tracked_is_usable(member))
            continue;
        struct connection *connection = g_hash_table_lookup(by_action, tunnel->ike.name);
        if (connection == NULL) {
            connection = connection_begin(tunnel);
            g_hash_table_insert(by_action, tunnel->ike.name, connection);
            g_hash_table_insert(by_name, connection->name, connection);
        }
        connection_add(connection, member, marks);
    }
    g_hash_table_foreach(by_name, connection_end, NULL);
    return by_name;
}

GByteArray *connection_request_for(const struct connection *connection, const GPtrArray *approved)
{
    g_autoptr(GByteArray) settings = ike_settings(connection->tunnel, approved, true);
    GByteArray *request = g_byte_array_new();
    vici_open_section(request, connection->name);
    g_byte_array_append(request, settings->data, settings->len);
    return g_byte_array_append(request, connection->request->data + connection->children_at,
                               connection->request->len - connection->children_at);
}

GByteArray *connection_key_request(const struct connection *connection)
{
    const struct ike *ike = &connection->tunnel->ike;
    GByteArray *message = g_byte_array_new();
    vici_put(message, "id", "%s", connection->name);
    vici_put(message, "type", "IKE");

    /* charon tries every key that either identity owns. If the gateway's own identity were an
     * owner, any peer could use its key to pass for any other. */
    vici_open_list(message, "owners");
    vici_put_item(message, ike->remote_id);
    vici_close_list(message);

    /* This comes last, so that no growth of the array leaves a copy behind. */
    vici_put_bytes(message, "data", g_bytes_get_data(ike->psk, NULL), g_bytes_get_size(ike->psk));
    return message;
}
