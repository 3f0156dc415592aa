#include "snmp/live_tables.h"

#include "mib.h"

struct cell {
    const struct column *column;
    struct value value;
};

/* `cells` ends with a zeroed element. */
static void add_row(struct store *store, const struct key *key, const struct cell *cells)
{
    const struct table *table = cells->column->table;
    g_autofree struct value *values = g_new0(struct value, table->column_count);
    for (; cells->column; cells++)
        values[cells->column->slot] = cells->value;
    g_free(store_swap(store, table, key, row_new(table, key, values)));
}

static struct value type_of(const struct address *address)
{
    if (address->size == 0)
        return value_number(INET_UNKNOWN);
    return value_number(address_family(address) == FAMILY_IPV4 ? INET_IPV4 : INET_IPV6);
}

static struct value bytes_of(const struct address *address)
{
    return value_bytes(address->bytes, address->size);
}

static void fill_tunnels(struct agent *agent, struct store *into)
{
    const GPtrArray *tunnels = agent->enforcer.plan->tunnels;
    g_autoptr(GHashTable) by_number = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < tunnels->len; i++) {
        struct tunnel *tunnel = tunnels->pdata[i];
        g_hash_table_insert(by_number, GUINT_TO_POINTER(tunnel->number), tunnel);
    }

    g_autoptr(GArray) statuses = ipsec_tunnel_statuses(agent->enforcer.ipsec);
    for (size_t i = 0; i < statuses->len; i++) {
        const struct tunnel_status *status = &g_array_index(statuses, struct tunnel_status, i);
        const struct tunnel *tunnel =
            g_hash_table_lookup(by_number, GUINT_TO_POINTER(status->number));
        if (tunnel == NULL)
            continue;
        add_row(into, &(struct key){1, {tunnel->number}},
                (struct cell[]){{&palisadeTunnelAction, value_text(tunnel->name)},
                                {&palisadeTunnelKind, value_number(tunnel->kind)},
                                {&palisadeTunnelState, value_number(status->state)},
                                {&palisadeTunnelPeerAddressType, type_of(&tunnel->peer)},
                                {&palisadeTunnelPeerAddress, bytes_of(&tunnel->peer)},
                                {&palisadeTunnelDetail, value_text(status->detail)},
                                {0}});
    }
}

static void fill_sas(struct agent *agent, struct store *into)
{
    g_autoptr(GArray) sas = ipsec_sa_statuses(agent->enforcer.ipsec);
    for (size_t i = 0; i < sas->len; i++) {
        const struct sa_status *sa = &g_array_index(sas, struct sa_status, i);
        uint32_t direction =
            sa->inbound ? palisadeSaDirection_inbound : palisadeSaDirection_outbound;
        int mode = sa->transport ? palisadeSaMode_transport : palisadeSaMode_tunnel;
        add_row(into, &(struct key){3, {sa->tunnel, direction, sa->spi}},
                (struct cell[]){{&palisadeSaAddressType, type_of(&sa->destination)},
                                {&palisadeSaSource, bytes_of(&sa->source)},
                                {&palisadeSaDestination, bytes_of(&sa->destination)},
                                {&palisadeSaProtocol, value_number(sa->protocol)},
                                {&palisadeSaMode, value_number(mode)},
                                {&palisadeSaAlgorithms, value_text(sa->algorithms)},
                                {&palisadeSaPackets, value_number((int64_t)sa->packets)},
                                {&palisadeSaOctets, value_number((int64_t)sa->octets)},
                                {&palisadeSaAge, value_number(sa->age)},
                                {0}});
    }
}

static void fill_exemptions(struct agent *agent, struct store *into)
{
    const GPtrArray *exemptions = agent->enforcer.plan->exemptions;
    for (uint32_t i = 0; i < exemptions->len; i++)
        add_row(into, &(struct key){1, {i + 1}},
                (struct cell[]){{&palisadeExemptionDescription, value_text(exemptions->pdata[i])},
                                {0}});
}

const struct live_table live_tables[] = {
    {&palisadeTunnelTable, fill_tunnels},
    {&palisadeSaTable, fill_sas},
    {&palisadeExemptionTable, fill_exemptions},
    {0},
};
