/* ipiaIpsecActionTable and ipiaIkeActionTable: a tunnel that IKE negotiates. */
#include "ike_rows.h"

#include <string.h>

/* An action that names no peer takes the other's. */
static bool serves(const struct row *ike_action, const char *peer, bool is_namesake)
{
    const char *own_peer = row_text(ike_action, &ipiaIkeActPeerName);
    return strcmp(own_peer, peer) == 0 || peer[0] == '\0' || (is_namesake && own_peer[0] == '\0');
}

/* No column leads from an IPsec action to its IKE action: they meet at the peer. */
static const struct row *find_ike_action(struct reading *reading, const struct row *action)
{
    const struct column *column = &ipiaIpsecActPeerGatewayIdName;
    const char *peer = row_text(action, column);
    const struct row *found =
        store_named(reading->store, &ipiaIkeActionTable, reading->tunnel->name);
    if (found != NULL && serves(found, peer, true))
        return found;

    unsigned count = 0;
    store_each (row, reading->store, &ipiaIkeActionTable, NULL) {
        if (serves(row, peer, false)) {
            found = row;
            count++;
        }
    }
    if (count == 0)
        refuse(reading->fault, action, column,
               "no active IKE action has this peer. Give one the same ipiaIkeActPeerName.");
    else if (count > 1)
        refuse(reading->fault, action, column,
               "several IKE actions fit this peer. Give the right one this action's name.");
    return count == 1 ? found : NULL;
}

static const struct row *find_peer(struct reading *reading, const struct row *ike_action,
                                   const struct row *action)
{
    if (row_text(ike_action, &ipiaIkeActPeerName)[0] != '\0')
        return read_peer(reading, ike_action, &ipiaIkeActPeerName);
    if (row_text(action, &ipiaIpsecActPeerGatewayIdName)[0] != '\0')
        return read_peer(reading, action, &ipiaIpsecActPeerGatewayIdName);
    refuse(reading->fault, ike_action, &ipiaIkeActPeerName,
           "IKE needs to know its peer. Name a row of ipsaPeerIdentityTable.");
    return NULL;
}

static bool is_transport(const struct row *action)
{
    return row_number(action, &ipiaIpsecActMode) == ipiaIpsecActMode_transport;
}

static bool check_always_up(const struct tunnel *tunnel, const struct row *action,
                            struct fault *fault)
{
    if (!tunnel->child.always_up)
        return true;
    if (tunnel->peer.size == 0)
        return refuse(fault, action, &palisadeIpsecActAlwaysUp,
                      "the peer has no address to call. Give it one, or set this at the peer.");
    return tunnel->child.terms.idle_seconds == 0 ||
           refuse(fault, action, &palisadeIpsecActAlwaysUp,
                  "contradicts ipiaSaNegParamIdleDurationSecs. Turn one of them off.");
}

static bool check_ikev1(const struct tunnel *tunnel, const struct row *ike_action,
                        const struct row *action, struct fault *fault)
{
    if (tunnel->ike.version != 1)
        return true;
    if (tunnel->child.label != NULL)
        return refuse(fault, action, &palisadeIpsecActLabel,
                      "IKEv1 has no labels. Leave this empty, or use IKEv2.");
    return tunnel->ike.pki != NULL || tunnel->peer.size != 0 ||
           refuse(fault, ike_action, &palisadeIkeActVersion,
                  "main mode finds a pre-shared key by the peer's address. Give the peer one, or "
                  "use certificates or IKEv2.");
}

/* `ike_action` is NULL unless a compound action has chosen one. */
static bool read_tunnel(struct reading *reading, const struct row *action,
                        const struct row *ike_action)
{
    if (ike_action == NULL)
        ike_action = find_ike_action(reading, action);
    const struct row *peer = ike_action != NULL ? find_peer(reading, ike_action, action) : NULL;
    if (peer == NULL)
        return false;

    struct tunnel *tunnel = reading->tunnel;
    const char *label = row_text(action, &palisadeIpsecActLabel);
    tunnel->transport = is_transport(action);
    tunnel->clear_df = row_number(action, &ipiaIpsecActDFHandling) == ipiaIpsecActDFHandling_clear;
    tunnel->log = row_flag(action, &ipiaIpsecActDoActionLogging);
    tunnel->child.label = label[0] != '\0' ? g_strdup(label) : NULL;
    tunnel->child.always_up = row_flag(action, &palisadeIpsecActAlwaysUp);
    tunnel->ike.name = g_strdup(row_index_name(ike_action, &ipiaIkeActName).text);
    tunnel->child.granularity = (enum grain)row_number(action, &ipiaIpsecActGranularity);
    tunnel->ike.version = (unsigned)row_number(ike_action, &palisadeIkeActVersion);
    tunnel->ike.dpd_seconds = (uint32_t)row_number(ike_action, &palisadeIkeActDpdSeconds);
    tunnel->ike.log = row_flag(ike_action, &ipiaIkeActDoActionLogging);
    read_excerpt(action, &ipiaIpsecActDoPacketLogging, &reading->notices.inbound);
    read_excerpt(ike_action, &ipiaIkeActDoPacketLogging, &reading->notices.inbound);
    reading->notices.outbound = reading->notices.inbound;

    return read_proposals(reading, ike_action, action) &&
           read_identities(reading, ike_action, peer) &&
           check_ikev1(tunnel, ike_action, action, reading->fault) &&
           check_always_up(tunnel, action, reading->fault);
}

static bool lower(struct store *store, const struct row *row, struct action *action,
                  struct fault *fault)
{
    struct name name = row_index_name(row, &ipiaIpsecActName);
    struct reading reading = {store, fault, .tunnel = tunnel_new(TUNNEL_NEGOTIATED, name.text)};
    return reading_finish(&reading, read_tunnel(&reading, row, action->keying), action);
}

/* Takes over `trait`, and gives the tunnel that had it first, which may be this one. */
static const struct tunnel *first_with(GHashTable *seen, char *trait, const struct tunnel *tunnel)
{
    const struct tunnel *first = g_hash_table_lookup(seen, trait);
    g_hash_table_insert(seen, trait, (void *)(first != NULL ? first : tunnel));
    return first != NULL ? first : tunnel;
}

static void append_selectors(GString *text, const GArray *selectors)
{
    for (unsigned i = 0; i < selectors->len; i++)
        g_string_append_printf(text, " %s",
                               prefix_format(&g_array_index(selectors, struct prefix, i)).text);
    g_string_append_c(text, ';');
}

/* All that a responder has to go by when it picks a child. */
static char *child_trait(const struct tunnel *tunnel)
{
    GString *text = g_string_new("child");
    if (!tunnel->transport) {
        append_selectors(text, tunnel->local_selectors);
        append_selectors(text, tunnel->remote_selectors);
    }
    const struct service *service = &tunnel->child.service;
    g_string_append_printf(text, " %u %u %u", service->protocol, service->local_port,
                           service->remote_port);
    g_string_append_printf(text, " %zu %s%s", strlen(tunnel->ike.name), tunnel->ike.name,
                           tunnel->child.label != NULL ? tunnel->child.label : "");
    return g_string_free(text, FALSE);
}

/* Likewise, when it picks a connection. */
static char *ike_trait(const struct tunnel *tunnel)
{
    const struct ike *ike = &tunnel->ike;
    struct address_text local = {""};
    if (tunnel->local.size != 0)
        local = address_format(&tunnel->local);
    return g_strjoin(" ", "ike", ike->remote_id, ike->local_id ? ike->local_id : local.text, NULL);
}

static bool check_tunnel(struct store *store, GHashTable *seen, const struct tunnel *tunnel,
                         struct fault *fault)
{
    const struct row *ike_action = store_named(store, &ipiaIkeActionTable, tunnel->ike.name);
    const struct tunnel *rival = first_with(seen, ike_trait(tunnel), tunnel);
    if (strcmp(rival->ike.name, tunnel->ike.name) != 0)
        return refuse(fault, ike_action, &ipiaIkeActPeerName,
                      "the IKE action \"%s\" has the same two identities, so a responder could not "
                      "tell them apart. Share that action, or use other identities.",
                      rival->ike.name);

    if (tunnel->ike.version == 1 && !tunnel->transport &&
        tunnel->local_selectors->len + tunnel->remote_selectors->len > 2)
        return refuse(fault, store_named(store, &ipiaIpsecActionTable, tunnel->name), NULL,
                      "IKEv1 takes one prefix on each side. Use an action for each pair, give "
                      "wider ones in palisadeSelectorTable, or use IKEv2.");

    const char *proof = tunnel->ike.psk != NULL ? "key " : "certificate ";
    rival = first_with(seen, g_strconcat(proof, tunnel->ike.remote_id, NULL), tunnel);
    if (tunnel->ike.psk != NULL && !g_bytes_equal(rival->ike.psk, tunnel->ike.psk))
        return refuse(fault, ike_action, &ipiaIkeActPeerName,
                      "the IKE action \"%s\" has another key for this peer's identity. Give them "
                      "one key, or the peers different identities.",
                      rival->ike.name);

    rival = first_with(seen, child_trait(tunnel), tunnel);
    return rival == tunnel ||
           refuse(fault, store_named(store, &ipiaIpsecActionTable, tunnel->name),
                  &palisadeIpsecActLabel,
                  "the action \"%s\" has the same IKE action and selectors, so a responder could "
                  "not tell them apart. Give them different labels, at both ends.",
                  rival->name);
}

static bool check_tunnels(struct store *store, const GPtrArray *tunnels, struct fault *fault)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < tunnels->len; i++) {
        const struct tunnel *tunnel = tunnels->pdata[i];
        if (tunnel->kind == TUNNEL_NEGOTIATED && tunnel->obstacle == NULL &&
            tunnel_has_traffic(tunnel) && !check_tunnel(store, seen, tunnel, fault))
            return false;
    }
    return true;
}

static bool check_ipsec_action(struct store *store, const struct row *row, struct fault *fault)
{
    struct value peer = row_value(row, &ipiaIpsecActPeerGatewayIdName);
    if (strlen(value_as_text(peer)) != peer.size)
        return refuse(fault, row, &ipiaIpsecActPeerGatewayIdName,
                      "holds a NUL, as no peer's name does. Give the name as text.");
    if (row_flag(row, &ipiaIpsecActUsePfs) && !row_flag(row, &ipiaIpsecActUseIkeGroup) &&
        !check_dh_group(row, &ipiaIpsecActGroupId, fault))
        return false;
    return check_strength(store, row, fault) &&
           (is_transport(row) || check_df_handling(row, &ipiaIpsecActDFHandling, fault));
}

static const struct table_rules ipsec_action_rules = {
    .table = &ipiaIpsecActionTable,
    .links =
        (const struct link[]){
            {&ipiaIpsecActParametersName, .table = &ipiaSaNegotiationParametersTable,
             .strict = true},
            {&ipiaIpsecActProposalsName, .table = &ipiaIpsecProposalsTable, .strict = true},
            {&ipiaIpsecActPeerGatewayIdName, .table = &ipsaPeerIdentityTable},
            {0},
        },
    .initial =
        (const struct initial[]){{&ipiaIpsecActGranularity, ipiaIpsecActGranularity_subnet}, {0}},
    .optional =
        (const struct column *const[]){
            &ipiaIpsecActParametersName,
            &ipiaIpsecActUsePfs,
            &ipiaIpsecActVendorId,
            &ipiaIpsecActGroupId,
            &ipiaIpsecActPeerGatewayIdName,
            &ipiaIpsecActUseIkeGroup,
            NULL,
        },
    .check = check_ipsec_action,
};

static bool check_ike_action(struct store *store G_GNUC_UNUSED, const struct row *row,
                             struct fault *fault)
{
    return check_identity_type(row, &ipiaIkeActIdentityType, fault);
}

static const struct table_rules ike_action_rules = {
    .table = &ipiaIkeActionTable,
    .links =
        (const struct link[]){
            {&ipiaIkeActParametersName, .table = &ipiaSaNegotiationParametersTable, .strict = true},
            {&ipiaIkeActPeerName, .table = &ipsaPeerIdentityTable},
            {0},
        },
    .fixed =
        (const struct fixed[]){
            {&ipiaIkeActExchangeMode, ipiaIkeActExchangeMode_main,
             "aggressive mode shows the identities, and a hash of the key, to anyone. Use main."},
            {&ipiaIkeActVendorId, 0, "charon cannot send a vendor ID of yours. Leave this empty."},
            {0},
        },
    .optional =
        (const struct column *const[]){
            &ipiaIkeActParametersName,
            &ipiaIkeActAgressiveModeGroupId,
            &ipiaIkeActIdentityType,
            &ipiaIkeActIdentityContext,
            &ipiaIkeActPeerName,
            NULL,
        },
    .parts = &ipiaIkeActionProposalsTable,
    .check = check_ike_action,
};

const struct plugin ike_plugin = {
    .table = &ipiaIpsecActionTable,
    .rules =
        (const struct table_rules *const[]){
            &ipsec_action_rules,
            &ike_action_rules,
            &negotiation_rules,
            &ike_proposal_list_rules,
            &ike_proposal_rules,
            &child_proposal_rules,
            &transform_list_rules,
            &ike_identity_rules,
            &autostart_rules,
            &segment_rules,
            &gateway_key_rules,
            &service_rules,
            &crl_rules,
            &revoked_rules,
            NULL,
        },
    .action = lower,
    .check_tunnels = check_tunnels,
};
