/* ipsaSaPreconfiguredActionTable: a tunnel whose SAs are keyed by hand, a row for each direction.
 */
#include "ipsec_rows.h"

enum { MODE_TUNNEL = 1, MODE_TRANSPORT = 2 };
enum { SPI_MIN = 256 };   /* RFC 4303 reserves those below */
enum { CPI_DEFLATE = 2 }; /* RFC 3173 lets the algorithm's number serve as a CPI */

/* Each protocol's columns, in the order in which a packet is wrapped. */
static const struct layer {
    uint8_t protocol;
    const struct table_rules *transforms;
    const struct column *transform, *spi, *integrity_key;
} layers[BUNDLE_MAX] = {
    {IPPROTO_COMP, &ipcomp_transform_rules, &ipsaSaPreActIPCompTransformName,
     &ipsaSaPreActIPCompSPI, NULL},
    {IPPROTO_ESP, &esp_transform_rules, &ipsaSaPreActESPTransformName, &ipsaSaPreActESPSPI,
     &ipsaSaPreActESPAuthSecretName},
    {IPPROTO_AH, &ah_transform_rules, &ipsaSaPreActAHTransformName, &ipsaSaPreActAHSPI,
     &ipsaSaPreActAHSharedSecretName},
};

static const struct row *row_for(struct store *store, const char *name, uint32_t direction)
{
    struct key key = {0};
    key_add_name(&key, name);
    key_add_number(&key, direction);
    return store_first(store, &ipsaSaPreconfiguredActionTable, &key);
}

static bool is_transport(const struct row *row)
{
    return row_number(row, &ipsaSaPreActActionType) == MODE_TRANSPORT;
}

static bool names_peer(const struct row *row)
{
    return row != NULL && row_text(row, &ipsaSaPreActPeerGatewayIdName)[0] != '\0';
}

/* Leaves *key NULL if the credential is disabled. */
static bool read_key(struct reading *reading, const struct row *row, const struct column *name,
                     GBytes **key)
{
    if (row_text(row, name)[0] == '\0')
        return refuse(reading->fault, row, name,
                      "the transform needs this key. Name a row of ipsaCredentialTable.");
    const struct row *credential = reading_follow(reading, row, name, &ipsaCredentialTable);
    if (credential != NULL)
        *key = read_secret(reading, credential);
    return credential != NULL;
}

static bool check_cipher_secret(const struct row *row, const struct transform *transform,
                                size_t size, struct fault *fault)
{
    const struct cipher *cipher = transform->cipher;
    unsigned salt = cipher->salt_bytes;
    unsigned bits = cipher->mode == NULL ? cipher->key_bits : transform->key_bits;
    const char *layout = salt != 0 ? ": the key, then 4 of salt" : "";

    if (bits != 0)
        return size == bits / 8 + salt ||
               refuse(fault, row, &ipsaSaPreActESPEncSecretName,
                      "names a secret of the wrong length. Give it %u octets%s.", bits / 8 + salt,
                      layout);
    return (size > salt && cipher_takes_key(cipher, 8 * (size - salt))) ||
           refuse(fault, row, &ipsaSaPreActESPEncSecretName,
                  "names a secret of the wrong length. Give it %u, %u or %u octets%s.", 16 + salt,
                  24 + salt, 32 + salt, layout);
}

static bool read_keys(struct reading *reading, const struct row *row, const struct layer *layer,
                      const struct transform *transform, struct static_sa *sa)
{
    if (sa->cipher != NULL && sa->cipher->key_bits != 0 &&
        !read_key(reading, row, &ipsaSaPreActESPEncSecretName, &sa->cipher_key))
        return false;
    if (sa->cipher_key != NULL &&
        !check_cipher_secret(row, transform, g_bytes_get_size(sa->cipher_key), reading->fault))
        return false;
    if (sa->integrity == NULL)
        return true;
    if (!read_key(reading, row, layer->integrity_key, &sa->integrity_key))
        return false;
    return sa->integrity_key == NULL ||
           g_bytes_get_size(sa->integrity_key) == sa->integrity->key_bytes ||
           refuse(reading->fault, row, layer->integrity_key,
                  "names a secret of the wrong length. Give it %u octets.",
                  sa->integrity->key_bytes);
}

static bool check_spi(const struct row *row, const struct layer *layer, struct fault *fault)
{
    uint32_t spi = (uint32_t)row_number(row, layer->spi);
    if (layer->protocol == IPPROTO_COMP)
        return spi == CPI_DEFLATE || (spi >= SPI_MIN && spi <= UINT16_MAX) ||
               refuse(fault, row, layer->spi, "is no CPI of DEFLATE. Use %d, or %d to %d.",
                      CPI_DEFLATE, SPI_MIN, UINT16_MAX);
    return spi >= SPI_MIN ||
           refuse(fault, row, layer->spi, "SPIs below %d are reserved. Use a higher one.", SPI_MIN);
}

static bool read_sa(struct reading *reading, const struct row *row, const struct layer *layer,
                    struct static_sa *sa)
{
    if (!check_spi(row, layer, reading->fault))
        return false;
    const struct row *named =
        reading_follow(reading, row, layer->transform, layer->transforms->table);
    if (named == NULL)
        return false;

    struct transform transform = transform_of(named);
    struct lifetime own = {(uint64_t)row_number(row, &ipsaSaPreActActionLifetimeSec),
                           (uint64_t)row_number(row, &ipsaSaPreActActionLifetimeKB) *
                               OCTETS_PER_KB};
    *sa = (struct static_sa){
        .protocol = layer->protocol,
        .spi = (uint32_t)row_number(row, layer->spi),
        .cipher = transform.cipher,
        .integrity = transform.integrity,
        .lifetime = lifetime_least(own, transform.lifetime),
        .replay_window = transform.replay_window,
    };
    return read_keys(reading, row, layer, &transform, sa);
}

static bool read_bundle(struct reading *reading, const struct row *row, struct bundle *bundle)
{
    for (const struct layer *layer = layers; layer < layers + BUNDLE_MAX; layer++) {
        if (row_text(row, layer->transform)[0] != '\0' &&
            !read_sa(reading, row, layer, &bundle->sas[bundle->count++]))
            return false;
    }
    if (bundle->count == 0)
        return refuse(reading->fault, row, &ipsaSaPreActESPTransformName,
                      "without a transform nothing is protected. Name a row of "
                      "ipsaEspTransformTable, or one for AH.");
    if (bundle_only_compresses(bundle) && is_transport(row))
        return refuse(reading->fault, row, &ipsaSaPreActIPCompTransformName,
                      "alone and in transport mode, IPComp sends small packets just as they are, "
                      "in clear. Add ESP or AH, or use tunnel mode.");

    reading->tunnel->transport = is_transport(row);
    reading->tunnel->log |= row_flag(row, &ipsaSaPreActDoActionLogging);
    read_excerpt(row, &ipsaSaPreActDoPacketLogging,
                 bundle == &reading->tunnel->inbound ? &reading->notices.inbound
                                                     : &reading->notices.outbound);
    return true;
}

/* Either row may leave the peer to the other. */
static bool read_ends(struct reading *reading, const struct row *in, const struct row *out)
{
    const struct column *name = &ipsaSaPreActPeerGatewayIdName;
    struct tunnel *tunnel = reading->tunnel;
    if (!names_peer(in) && !names_peer(out))
        return refuse(reading->fault, out != NULL ? out : in, name,
                      "an SA needs its peer's address, in transport mode too. Name a row of "
                      "ipsaPeerIdentityTable.");
    if (names_peer(in) && read_peer(reading, in, name) == NULL)
        return false;
    struct address sender = tunnel->peer;
    if (names_peer(out) && read_peer(reading, out, name) == NULL)
        return false;

    if (tunnel->peer.size == 0)
        return refuse(reading->fault, names_peer(out) ? out : in, name,
                      "names a peer that has no address. Set its ipsaPeerIdAddress.");
    return !names_peer(in) || address_equal(&sender, &tunnel->peer) ||
           refuse(reading->fault, in, name,
                  "is not the outbound row's peer. Name the far end in both rows.");
}

static bool read_tunnel(struct reading *reading)
{
    struct tunnel *tunnel = reading->tunnel;
    const struct row *in = row_for(reading->store, tunnel->name, ipsaSaPreActSADirection_inbound);
    const struct row *out = row_for(reading->store, tunnel->name, ipsaSaPreActSADirection_outbound);
    if (in != NULL && out != NULL && is_transport(in) != is_transport(out))
        return refuse(reading->fault, in, &ipsaSaPreActActionType,
                      "differs from the outbound row's. Give both the same mode.");

    tunnel->clear_df = out != NULL && !is_transport(out) &&
                       row_number(out, &ipsaSaPreActDFHandling) == ipsaSaPreActDFHandling_clear;
    tunnel->compressed = in != NULL && row_text(in, &ipsaSaPreActIPCompTransformName)[0] != '\0';
    return (in == NULL || read_bundle(reading, in, &tunnel->inbound)) &&
           (out == NULL || read_bundle(reading, out, &tunnel->outbound)) &&
           read_ends(reading, in, out);
}

static bool lower(struct store *store, const struct row *row, struct action *action,
                  struct fault *fault)
{
    struct name name = row_index_name(row, &ipsaSaPreActActionName);
    struct reading reading = {store, fault, .tunnel = tunnel_new(TUNNEL_STATIC, name.text)};
    return reading_finish(&reading, read_tunnel(&reading), action);
}

static bool check(struct store *store, const struct row *row, struct fault *fault)
{
    if (row_number(row, &ipsaSaPreActActionType) != MODE_TUNNEL && !is_transport(row))
        return refuse(fault, row, &ipsaSaPreActActionType,
                      "is no mode of IPsec. Use tunnel (1) or transport (2).");
    bool sends =
        row_index_number(row, &ipsaSaPreActSADirection) == ipsaSaPreActSADirection_outbound;
    if (sends && !is_transport(row) && !check_df_handling(row, &ipsaSaPreActDFHandling, fault))
        return false;

    /* A transform that the same SET brings may be unsound, and is then the better one to blame. */
    for (const struct layer *layer = layers; layer < layers + BUNDLE_MAX; layer++) {
        const struct row *transform =
            store_named(store, layer->transforms->table, row_text(row, layer->transform));
        if (transform != NULL && !layer->transforms->check(store, transform, fault))
            return false;
    }
    struct reading trial = {store, fault, .tunnel = tunnel_new(TUNNEL_STATIC, "")};
    bool sound = read_bundle(&trial, row, &trial.tunnel->inbound) || trial.incomplete;
    tunnel_free(trial.tunnel);
    return sound && check_strength(store, row, fault);
}

static const struct column *spi_column(const struct static_sa *sa)
{
    const struct layer *layer = layers;
    while (layer->protocol != sa->protocol)
        layer++;
    return layer->spi;
}

/* `taken` maps each SPI's place to the tunnel that has it. */
static bool claim_spis(struct store *store, GHashTable *taken, const struct tunnel *tunnel,
                       uint32_t direction, struct fault *fault)
{
    bool inbound = direction == ipsaSaPreActSADirection_inbound;
    const struct bundle *bundle = inbound ? &tunnel->inbound : &tunnel->outbound;
    for (const struct static_sa *sa = bundle->sas; sa < bundle->sas + bundle->count; sa++) {
        char *place = g_strdup_printf("%u %u %s", sa->protocol, sa->spi,
                                      inbound ? "" : address_format(&tunnel->peer).text);
        const struct tunnel *rival = g_hash_table_lookup(taken, place);
        g_hash_table_insert(taken, place, (void *)tunnel);
        if (rival != NULL)
            return refuse(fault, row_for(store, tunnel->name, direction), spi_column(sa),
                          "the action \"%s\" has the same SPI, so the receiver could not tell "
                          "their packets apart. Choose another.",
                          rival->name);
    }
    return true;
}

static bool check_tunnels(struct store *store, const GPtrArray *tunnels, struct fault *fault)
{
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < tunnels->len; i++) {
        const struct tunnel *tunnel = tunnels->pdata[i];
        if (!claim_spis(store, taken, tunnel, ipsaSaPreActSADirection_inbound, fault) ||
            !claim_spis(store, taken, tunnel, ipsaSaPreActSADirection_outbound, fault))
            return false;
    }
    return true;
}

static const struct table_rules action_rules = {
    .table = &ipsaSaPreconfiguredActionTable,
    .links =
        (const struct link[]){
            {&ipsaSaPreActAHTransformName, .table = &ipsaAhTransformTable},
            {&ipsaSaPreActAHSharedSecretName, .table = &ipsaCredentialTable},
            {&ipsaSaPreActIPCompTransformName, .table = &ipsaIpcompTransformTable},
            {&ipsaSaPreActESPTransformName, .table = &ipsaEspTransformTable},
            {&ipsaSaPreActESPEncSecretName, .table = &ipsaCredentialTable},
            {&ipsaSaPreActESPAuthSecretName, .table = &ipsaCredentialTable},
            {&ipsaSaPreActPeerGatewayIdName, .table = &ipsaPeerIdentityTable},
            {0},
        },
    .optional =
        (const struct column *const[]){
            &ipsaSaPreActAHSPI,
            &ipsaSaPreActAHTransformName,
            &ipsaSaPreActAHSharedSecretName,
            &ipsaSaPreActESPSPI,
            &ipsaSaPreActESPTransformName,
            &ipsaSaPreActESPEncSecretName,
            &ipsaSaPreActESPAuthSecretName,
            &ipsaSaPreActIPCompSPI,
            &ipsaSaPreActIPCompTransformName,
            NULL,
        },
    .check = check,
};

const struct plugin static_sa_plugin = {
    .table = &ipsaSaPreconfiguredActionTable,
    .rules = (const struct table_rules *const[]){&action_rules, &ah_transform_rules,
                                                 &esp_transform_rules, &ipcomp_transform_rules,
                                                 &credential_rules, &peer_rules, NULL},
    .action = lower,
    .check_tunnels = check_tunnels,
};
