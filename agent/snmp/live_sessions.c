/* charon's lists as rows. The names in quotes are those of its VICI protocol. */
#include "snmp/live_tunnels.h"

#include "ipsec/connection.h"
#include "ipsec/monitor.h"
#include "ipsec/vici_message.h"
#include "mib.h"
#include "snmp/live_tables.h"

#include <string.h>

static const struct {
    const char *name;
    int number;
} states[] = {
    {"CREATED", palisadeIkeSaState_connecting},
    {"CONNECTING", palisadeIkeSaState_connecting},
    {"INSTALLING", palisadeChildSaState_installing},
    {"ESTABLISHED", palisadeIkeSaState_established},
    {"INSTALLED", palisadeChildSaState_installed},
    {"UPDATING", palisadeChildSaState_installed},
    {"REKEYING", palisadeIkeSaState_rekeying},
    {"REKEYED", palisadeIkeSaState_rekeyed},
    {"DELETING", palisadeIkeSaState_deleting},
    {"DELETED", palisadeIkeSaState_deleting},
    {"DESTROYING", palisadeIkeSaState_deleting},
};

/* The two kinds of SA number their states alike. */
static struct value state_of(const struct vici_node *sa)
{
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
        if (strcmp(states[i].name, vici_text(sa, "state")) == 0)
            return value_number(states[i].number);
    }
    return value_number(palisadeIkeSaState_other);
}

static bool is_managed(const struct vici_node *connection)
{
    return g_str_has_prefix(connection->name, CONNECTION_PREFIX);
}

static uint32_t id_of(const struct vici_node *sa)
{
    return (uint32_t)vici_number(sa, "uniqueid", 10);
}

static struct value has(const struct vici_node *sa, const char *name)
{
    return value_truth(vici_find(sa, name) != NULL);
}

static struct value text(const struct vici_node *sa, const char *name)
{
    return value_text(vici_text(sa, name));
}

static struct value number(const struct vici_node *sa, const char *name, unsigned base)
{
    return value_number((int64_t)vici_number(sa, name, base));
}

/* What is overdue has a negative time left. */
static struct value seconds(const struct vici_node *sa, const char *name)
{
    int64_t count = g_ascii_strtoll(vici_text(sa, name), NULL, 10);
    return value_number(CLAMP(count, 0, UINT32_MAX));
}

static struct address address_of(const struct vici_node *session, const char *name)
{
    struct prefix host;
    return prefix_parse(vici_text(session, name), &host) ? host.address : (struct address){0};
}

/* A list's items, or the names in a section. */
static char *join(const struct vici_node *parent, const char *name)
{
    GString *words = g_string_new(NULL);
    vici_each (item, vici_find(parent, name))
        g_string_append_printf(words, "%s%s", words->len ? " " : "",
                               item->text ? item->text : item->name);
    return g_string_free(words, FALSE);
}

static char *algorithms_of(const struct vici_node *sa)
{
    static const char *const parts[][2] = {
        {"/", "encr-alg"},      {"-", "encr-keysize"}, {"/", "integ-alg"},
        {"-", "integ-keysize"}, {"/", "prf-alg"},      {"/", "dh-group"},
    };
    GString *words = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (vici_find(sa, parts[i][1]) != NULL)
            g_string_append_printf(words, "%s%s", words->len ? parts[i][0] : "",
                                   vici_text(sa, parts[i][1]));
    }
    return g_string_free(words, FALSE);
}

static void add_ike_sa(struct store *into, const struct vici_node *session)
{
    struct address local = address_of(session, "local-host");
    struct address remote = address_of(session, "remote-host");
    local = local.size == remote.size ? local : (struct address){.size = remote.size};
    uint64_t initiator = GUINT64_TO_BE(vici_number(session, "initiator-spi", 16));
    uint64_t responder = GUINT64_TO_BE(vici_number(session, "responder-spi", 16));
    g_autofree char *algorithms = algorithms_of(session);
    add_row(into, &(struct key){1, {id_of(session)}},
            (struct cell[]){
                {&palisadeIkeSaConnection, value_text(session->name)},
                {&palisadeIkeSaManaged, value_truth(is_managed(session))},
                {&palisadeIkeSaState, state_of(session)},
                {&palisadeIkeSaVersion, number(session, "version", 10)},
                {&palisadeIkeSaInitiator, has(session, "initiator")},
                {&palisadeIkeSaAddressType, value_address_type(&remote)},
                {&palisadeIkeSaLocalAddress, value_address(&local)},
                {&palisadeIkeSaRemoteAddress, value_address(&remote)},
                {&palisadeIkeSaRemotePort, number(session, "remote-port", 10)},
                {&palisadeIkeSaLocalIdentity, text(session, "local-id")},
                {&palisadeIkeSaRemoteIdentity, text(session, "remote-id")},
                {&palisadeIkeSaInitiatorSpi, value_bytes(&initiator, sizeof initiator)},
                {&palisadeIkeSaResponderSpi, value_bytes(&responder, sizeof responder)},
                {&palisadeIkeSaAlgorithms, value_text(algorithms)},
                {&palisadeIkeSaNat, has(session, "nat-any")},
                {&palisadeIkeSaAge, seconds(session, "established")},
                {&palisadeIkeSaRekeyIn, seconds(session, "rekey-time")},
                {0},
            });
}

static void add_child_sa(struct store *into, const struct vici_node *session,
                         const struct vici_node *child)
{
    unsigned tunnel = reqid_tunnel((uint32_t)vici_number(child, "reqid", 10));
    int protocol = strcmp(vici_text(child, "protocol"), "AH") == 0 ? IPPROTO_AH : IPPROTO_ESP;
    int mode = g_str_has_prefix(vici_text(child, "mode"), "TRANSPORT")
                   ? palisadeChildSaMode_transport
                   : palisadeChildSaMode_tunnel;
    g_autofree char *algorithms = algorithms_of(child);
    g_autofree char *local = join(child, "local-ts");
    g_autofree char *remote = join(child, "remote-ts");
    add_row(into, &(struct key){2, {id_of(session), id_of(child)}},
            (struct cell[]){
                {&palisadeChildSaName, text(child, "name")},
                {&palisadeChildSaTunnel, value_number(tunnel)},
                {&palisadeChildSaState, state_of(child)},
                {&palisadeChildSaProtocol, value_number(protocol)},
                {&palisadeChildSaMode, value_number(mode)},
                {&palisadeChildSaCompressed, has(child, "cpi-in")},
                {&palisadeChildSaInSpi, number(child, "spi-in", 16)},
                {&palisadeChildSaOutSpi, number(child, "spi-out", 16)},
                {&palisadeChildSaAlgorithms, value_text(algorithms)},
                {&palisadeChildSaLocalSelectors, value_text(local)},
                {&palisadeChildSaRemoteSelectors, value_text(remote)},
                {&palisadeChildSaInPackets, number(child, "packets-in", 10)},
                {&palisadeChildSaInOctets, number(child, "bytes-in", 10)},
                {&palisadeChildSaOutPackets, number(child, "packets-out", 10)},
                {&palisadeChildSaOutOctets, number(child, "bytes-out", 10)},
                {&palisadeChildSaAge, seconds(child, "install-time")},
                {&palisadeChildSaRekeyIn, seconds(child, "rekey-time")},
                {0},
            });
}

void fill_ike_sas(struct agent *agent, struct store *into)
{
    g_autoptr(GPtrArray) messages = ipsec_list_sessions(agent->enforcer.ipsec);
    for (unsigned i = 0; i < messages->len; i++) {
        vici_each (session, messages->pdata[i])
            add_ike_sa(into, session);
    }
}

void fill_child_sas(struct agent *agent, struct store *into)
{
    g_autoptr(GPtrArray) messages = ipsec_list_sessions(agent->enforcer.ipsec);
    for (unsigned i = 0; i < messages->len; i++) {
        const struct vici_node *session = vici_first(messages->pdata[i]);
        vici_each (child, vici_find(session, "child-sas"))
            add_child_sa(into, session, child);
    }
}

void fill_foreign_connections(struct agent *agent, struct store *into)
{
    g_autoptr(GPtrArray) messages = ipsec_list_connections(agent->enforcer.ipsec);
    uint32_t position = 0;
    for (unsigned i = 0; i < messages->len; i++) {
        const struct vici_node *connection = vici_first(messages->pdata[i]);
        if (connection == NULL || is_managed(connection))
            continue;
        g_autofree char *peers = join(connection, "remote_addrs");
        g_autofree char *children = join(connection, "children");
        add_row(into, &(struct key){1, {++position}},
                (struct cell[]){
                    {&palisadeForeignName, value_text(connection->name)},
                    {&palisadeForeignPeers, value_text(peers)},
                    {&palisadeForeignChildren, value_text(children)},
                    {0},
                });
    }
}
