#include "snmp/live_tunnels.h"

#include "ipsec/monitor.h"
#include "mib.h"
#include "snmp/live_tables.h"

static struct value count(uint64_t number)
{
    return value_number((int64_t)number);
}

static void add_tunnel(struct store *into, const struct tunnel *tunnel,
                       const struct tunnel_status *status, const struct history *history)
{
    int state = status->degraded ? palisadeTunnelState_degraded : (int)status->state;
    int64_t now = seconds_now();
    add_row(into, &(struct key){1, {tunnel->number}},
            (struct cell[]){
                {&palisadeTunnelAction, value_text(tunnel->name)},
                {&palisadeTunnelKind, value_number(tunnel->kind)},
                {&palisadeTunnelState, value_number(state)},
                {&palisadeTunnelPeerAddressType, value_address_type(&tunnel->peer)},
                {&palisadeTunnelPeerAddress, value_address(&tunnel->peer)},
                {&palisadeTunnelDetail, value_text(status->detail)},
                {&palisadeTunnelInPackets, count(history->in.packets)},
                {&palisadeTunnelInOctets, count(history->in.octets)},
                {&palisadeTunnelOutPackets, count(history->out.packets)},
                {&palisadeTunnelOutOctets, count(history->out.octets)},
                {&palisadeTunnelRekeys, count(history->rekeys)},
                {&palisadeTunnelIkeRekeys, count(history->ike_rekeys)},
                {&palisadeTunnelCountingTime, value_number(now - history->began)},
                {&palisadeTunnelLastFailure, value_text(history->failure ? history->failure : "")},
                {&palisadeTunnelLastFailureAge,
                 value_number(history->failure ? now - history->failed : 0)},
                {&palisadeTunnelCommand, value_number(palisadeTunnelCommand_none)},
                {0},
            });
}

void fill_tunnels(struct agent *agent, struct store *into)
{
    struct ipsec *ipsec = agent->enforcer.ipsec;
    const GPtrArray *tunnels = agent->enforcer.plan->tunnels;
    g_autoptr(GHashTable) by_number = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < tunnels->len; i++) {
        struct tunnel *tunnel = tunnels->pdata[i];
        g_hash_table_insert(by_number, GUINT_TO_POINTER(tunnel->number), tunnel);
    }

    ipsec_refresh(ipsec);
    g_autoptr(GArray) statuses = ipsec_tunnel_statuses(ipsec);
    for (size_t i = 0; i < statuses->len; i++) {
        const struct tunnel_status *status = &g_array_index(statuses, struct tunnel_status, i);
        const struct tunnel *tunnel =
            g_hash_table_lookup(by_number, GUINT_TO_POINTER(status->number));
        if (tunnel != NULL)
            add_tunnel(into, tunnel, status, ipsec_history(ipsec, tunnel->number));
    }
}

void fill_sas(struct agent *agent, struct store *into)
{
    g_autoptr(GArray) sas = ipsec_sa_statuses(agent->enforcer.ipsec);
    for (size_t i = 0; i < sas->len; i++) {
        const struct sa_status *sa = &g_array_index(sas, struct sa_status, i);
        uint32_t direction =
            sa->inbound ? palisadeSaDirection_inbound : palisadeSaDirection_outbound;
        struct key key = {3, {sa->tunnel, direction, sa->spi}};
        /* The index lacks the protocol, so of a bundle's SAs with one SPI the lowest shows. */
        const struct row *twin = store_get(into, &palisadeSaTable, &key);
        if (twin != NULL && row_number(twin, &palisadeSaProtocol) < sa->protocol)
            continue;
        int mode = sa->transport ? palisadeSaMode_transport : palisadeSaMode_tunnel;
        add_row(into, &key,
                (struct cell[]){
                    {&palisadeSaAddressType, value_address_type(&sa->destination)},
                    {&palisadeSaSource, value_address(&sa->source)},
                    {&palisadeSaDestination, value_address(&sa->destination)},
                    {&palisadeSaProtocol, value_number(sa->protocol)},
                    {&palisadeSaMode, value_number(mode)},
                    {&palisadeSaAlgorithms, value_text(sa->algorithms)},
                    {&palisadeSaPackets, count(sa->packets)},
                    {&palisadeSaOctets, count(sa->octets)},
                    {&palisadeSaAge, value_number(sa->age)},
                    {0},
                });
    }
}
