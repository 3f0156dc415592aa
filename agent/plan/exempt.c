#include "plan/exempt.h"

#include "plan/listing.h"

enum {
    PORT_DHCP_SERVER = 67,
    PORT_DHCP_CLIENT = 68,
    PORT_SNMP_TRAP = 162,
    PORT_IKE = 500,
    PORT_DHCP6_CLIENT = 546,
    PORT_DHCP6_SERVER = 547,
    PORT_IKE_NAT = 4500,
};

struct exempt {
    struct plan *plan;
    struct listing listings[DIRECTION_COUNT], unsteered;
};

/* Starts an exemption. */
G_GNUC_PRINTF(2, 3) static void list(struct exempt *exempt, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(exempt->plan->exemptions, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

/* Adds to the latest. */
static void add(struct exempt *exempt, enum direction direction, const struct expr *filter)
{
    const GPtrArray *words = exempt->plan->exemptions;
    g_autofree char *counter = g_strconcat(EXEMPTION_COUNTER, words->pdata[words->len - 1], NULL);
    const struct decision accept = {counter, VERDICT_ACCEPT};
    listing_add(&exempt->listings[direction], filter,
                &(struct outcome){OUTCOME_JUDGE, .decisions = {&accept, &accept}});
    if (direction == EGRESS)
        listing_add(&exempt->unsteered, filter, &(struct outcome){OUTCOME_STEER});
}

static struct ports port_or_any(uint16_t port)
{
    return (struct ports){port, port ? port : UINT16_MAX};
}

/* Both ways between a port of the gateway and one of `remote`, which is NULL for any address. A
 * port of 0 is any port. */
static void allow_in(struct exempt *exempt, enum family family, const struct prefix *remote,
                     int16_t protocol, uint16_t local_port, uint16_t remote_port)
{
    struct arena *arena = exempt->plan->arena;
    bool is_header = family == FAMILY_IPV6 && protocol == IPPROTO_AH;
    for (enum direction direction = INGRESS; direction < DIRECTION_COUNT; direction++) {
        enum end far = direction == INGRESS ? SOURCE : DESTINATION;
        struct box box = BOX_ANY;
        box.protocol = is_header ? ANY_PROTOCOL : protocol;
        box.ports[far] = port_or_any(remote_port);
        box.ports[far == SOURCE ? DESTINATION : SOURCE] = port_or_any(local_port);
        if (remote)
            box_set_prefix(&box, far, remote);
        const struct expr *filter = expr_box(arena, family, &box);
        if (is_header)
            filter = expr_and(
                arena, filter,
                expr_test(arena, family, &(struct test){TEST_IPV6_HEADER, .min = protocol}));
        add(exempt, direction, filter);
    }
}

static void allow(struct exempt *exempt, const struct prefix *remote, int16_t protocol,
                  uint16_t local_port)
{
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        if (remote == NULL || address_family(&remote->address) == family)
            allow_in(exempt, family, remote, protocol, local_port, 0);
}

/* Outward only: a manager must not reach every port of the gateway by sending from this one. */
static void allow_notifications(struct exempt *exempt, const struct prefix *manager)
{
    struct box box = BOX_ANY;
    box.protocol = IPPROTO_UDP;
    box.ports[DESTINATION] = port_or_any(PORT_SNMP_TRAP);
    if (manager)
        box_set_prefix(&box, DESTINATION, manager);
    list(exempt, "SNMP notifications (UDP port %u) to %s", PORT_SNMP_TRAP,
         manager ? prefix_format(manager).text : "any address");
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        if (manager == NULL || address_family(&manager->address) == family)
            add(exempt, EGRESS, expr_box(exempt->plan->arena, family, &box));
}

static void allow_manager(struct exempt *exempt, const struct prefix *manager, const GArray *ports)
{
    for (size_t i = 0; i < ports->len; i++) {
        uint16_t port = g_array_index(ports, uint16_t, i);
        list(exempt, "SNMP (UDP port %u) with %s", port,
             manager ? prefix_format(manager).text : "any address");
        allow(exempt, manager, IPPROTO_UDP, port);
    }
    allow_notifications(exempt, manager);
}

static void allow_peers(struct exempt *exempt, enum tunnel_kind kind)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < exempt->plan->tunnels->len; i++) {
        const struct tunnel *tunnel = exempt->plan->tunnels->pdata[i];
        struct address_text name = address_format(&tunnel->peer);
        if (tunnel->kind != kind || !g_hash_table_add(seen, g_strdup(name.text)))
            continue;

        struct prefix host = prefix_of_host(&tunnel->peer);
        const struct prefix *peer = tunnel->peer.size ? &host : NULL;
        list(exempt, "%s with %s", kind == TUNNEL_NEGOTIATED ? "IKE, ESP and AH" : "ESP and AH",
             peer ? name.text : "any address");
        allow(exempt, peer, IPPROTO_ESP, 0);
        allow(exempt, peer, IPPROTO_AH, 0);
        if (kind == TUNNEL_NEGOTIATED) {
            allow(exempt, peer, IPPROTO_UDP, PORT_IKE);
            allow(exempt, peer, IPPROTO_UDP, PORT_IKE_NAT);
        }
    }
}

/* Under ESP or AH these meet ingress once unwrapped. They are outermost, and so meet egress too,
 * only where there is nothing but IPComp. A packet too small to compress is IP in IP. */
static void allow_compression(struct exempt *exempt, const struct tunnel *tunnel,
                              enum direction direction)
{
    static const int16_t protocols[] = {IPPROTO_COMP, IPPROTO_IPIP, IPPROTO_IPV6};
    struct prefix peer = prefix_of_host(&tunnel->peer);
    bool anywhere = tunnel->peer.size == 0;
    list(exempt, "IPComp%s %s %s, for \"%s\"", tunnel->transport ? "" : " and IP in IP",
         direction == INGRESS ? "from" : "to",
         anywhere ? "any address" : address_format(&tunnel->peer).text, tunnel->name);
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        if (!anywhere && address_family(&tunnel->peer) != family)
            continue;
        for (size_t i = 0; i < (tunnel->transport ? 1 : G_N_ELEMENTS(protocols)); i++) {
            struct box box = BOX_ANY;
            box.protocol = protocols[i];
            if (!anywhere)
                box_set_prefix(&box, direction == INGRESS ? SOURCE : DESTINATION, &peer);
            add(exempt, direction, expr_box(exempt->plan->arena, family, &box));
        }
    }
}

void exemptions_plan(struct planner *planner)
{
    struct exempt exempt = {planner->plan, .unsteered = listing_new(planner->inputs->workshop)};
    for (enum direction direction = INGRESS; direction < DIRECTION_COUNT; direction++)
        exempt.listings[direction] = listing_new(planner->inputs->workshop);

    list(&exempt, EXEMPT_LOOPBACK);
    const GArray *managers = planner->inputs->managers;
    for (size_t i = 0; i < MAX(managers->len, 1); i++)
        allow_manager(&exempt, managers->len ? &g_array_index(managers, struct prefix, i) : NULL,
                      planner->inputs->snmp_ports);
    allow_peers(&exempt, TUNNEL_NEGOTIATED);
    allow_peers(&exempt, TUNNEL_STATIC);
    for (size_t i = 0; i < exempt.plan->tunnels->len; i++) {
        const struct tunnel *tunnel = exempt.plan->tunnels->pdata[i];
        if (tunnel->compressed)
            allow_compression(&exempt, tunnel, INGRESS);
        if (bundle_only_compresses(&tunnel->outbound))
            allow_compression(&exempt, tunnel, EGRESS);
    }
    list(&exempt, "The gateway's DHCP client");
    allow_in(&exempt, FAMILY_IPV4, NULL, IPPROTO_UDP, PORT_DHCP_CLIENT, PORT_DHCP_SERVER);
    allow_in(&exempt, FAMILY_IPV6, NULL, IPPROTO_UDP, PORT_DHCP6_CLIENT, PORT_DHCP6_SERVER);
    list(&exempt, EXEMPT_NEIGHBOURS);
    list(&exempt, EXEMPT_PATH_MTU);

    for (enum direction direction = INGRESS; direction < DIRECTION_COUNT; direction++)
        listing_finish(&exempt.listings[direction], exempt.plan->exempt[direction]);
    listing_finish(&exempt.unsteered, exempt.plan->unsteered);
}
