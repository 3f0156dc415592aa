#include "daemon/packet_watch.h"

#include "base/hash.h"
#include "mib.h"
#include "netfilter/packet_log.h"

#include <ifaddrs.h>

struct packet_watch {
    const struct enforcer *enforcer;
    struct notifier *notifier;
    struct packet_log *log;
    GHashTable *last_sent; /* hash of a type and a rule -> monotonic time */
};

/* Where the packet met its rule. */
struct crossing {
    bool inbound;
    unsigned interface;
};

/* A forwarded packet crosses two interfaces, and `inbound` picks one. */
static struct crossing crossing_of(const struct logged_packet *packet, bool inbound)
{
    if (packet->arrival_interface == 0 || packet->departure_interface == 0)
        inbound = packet->departure_interface == 0;
    return (struct crossing){inbound,
                             inbound ? packet->arrival_interface : packet->departure_interface};
}

/* The interface's first address of the packet's family, or none. */
static struct address endpoint_address(unsigned interface, int af)
{
    struct address found = {0};
    char name[IF_NAMESIZE];
    struct ifaddrs *all = NULL;
    if (if_indextoname(interface, name) == NULL || getifaddrs(&all) != 0)
        return found;
    for (const struct ifaddrs *each = all; each && found.size == 0; each = each->ifa_next) {
        const void *socket = each->ifa_addr;
        if (socket == NULL || each->ifa_addr->sa_family != af || !g_str_equal(each->ifa_name, name))
            continue;
        found = af == AF_INET
                    ? address_from_bytes(&((const struct sockaddr_in *)socket)->sin_addr, 4)
                    : address_from_bytes(&((const struct sockaddr_in6 *)socket)->sin6_addr, 16);
    }
    freeifaddrs(all);
    return found;
}

static gboolean is_forgotten(void *subject G_GNUC_UNUSED, void *sent, void *limit)
{
    return *(gint64 *)sent <= *(gint64 *)limit;
}

/* Whether the limits let this rule send one of this type now. */
static bool take_turn(struct packet_watch *watch, const struct notification_type *type,
                      const char *rule)
{
    const struct row *scalars = store_scalars(watch->enforcer->store);
    gint64 now = g_get_monotonic_time();
    gint64 limit = now - row_number(scalars, &palisadeNotificationInterval) * G_TIME_SPAN_SECOND;
    void *subject = hash_as_key(hash_text((uintptr_t)type, rule));
    const gint64 *sent = g_hash_table_lookup(watch->last_sent, subject);
    if ((sent && *sent > limit) || !notifier_has_room(watch->notifier, TOPIC_PACKETS))
        return false;

    if (g_hash_table_size(watch->last_sent) > 4 * g_hash_table_size(watch->enforcer->plan->notices))
        g_hash_table_foreach_remove(watch->last_sent, is_forgotten, &limit); /* of bygone rules */
    g_hash_table_insert(watch->last_sent, subject, g_memdup2(&now, sizeof now));
    return true;
}

static void notify(struct packet_watch *watch, const struct notification_type *type,
                   struct value action, const struct logged_packet *packet,
                   struct crossing crossing, size_t excerpt)
{
    if (!take_turn(watch, type, packet->rule)) {
        watch->notifier->suppressed++;
        return;
    }
    const struct address *source = &packet->addresses[SOURCE];
    const struct address *destination = &packet->addresses[DESTINATION];
    struct address endpoint = endpoint_address(crossing.interface, address_af(source));
    struct value values[] = {
        action,
        value_address_type(&endpoint),
        value_address(&endpoint),
        value_address_type(source),
        value_address(source),
        value_address_type(destination),
        value_address(destination),
        value_number(crossing.inbound ? spdPacketDirection_inbound : spdPacketDirection_outbound),
        value_bytes(packet->bytes, MIN(packet->size, excerpt)),
    };
    notifier_post(watch->notifier, TOPIC_PACKETS, type, &(struct key){1, {0}}, values);
}

static void on_packet(const struct logged_packet *packet, void *data)
{
    struct packet_watch *watch = data;
    const struct marks *marks = &watch->enforcer->options->marks;
    const struct notices *notices =
        g_hash_table_lookup(watch->enforcer->plan->notices, packet->rule);
    if (notices == NULL)
        return;

    struct crossing judged = crossing_of(packet, (packet->mark & marks->ask_ingress) != 0);
    if (notices->action.present)
        notify(watch, &spdActionNotification, notices->action, packet, judged, 0);

    /* A reply meets its rule in one binding, and the SA in the other direction. A packet with
     * neither mark came in clear, and passes through no SA. */
    bool arrives = (packet->mark & marks->arrival) != 0;
    bool departs = (packet->mark & marks->departure) != 0;
    struct crossing tunnelled = arrives == departs ? judged : crossing_of(packet, arrives);
    struct excerpt excerpt = tunnelled.inbound ? notices->inbound : notices->outbound;
    if (excerpt.wanted && (tunnelled.inbound ? arrives : departs))
        notify(watch, &spdPacketNotification, notices->packet, packet, tunnelled, excerpt.size);
}

struct packet_watch *packet_watch_new(const struct enforcer *enforcer, struct notifier *notifier,
                                      GError **error)
{
    struct packet_watch *watch = g_new(struct packet_watch, 1);
    *watch = (struct packet_watch){enforcer, notifier, packet_log_new(on_packet, watch, error),
                                   g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    if (watch->log == NULL)
        g_clear_pointer(&watch, packet_watch_free);
    return watch;
}

void packet_watch_free(struct packet_watch *watch)
{
    g_clear_pointer(&watch->log, packet_log_free);
    g_hash_table_unref(watch->last_sent);
    g_free(watch);
}
