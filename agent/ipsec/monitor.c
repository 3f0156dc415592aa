#include "ipsec/ipsec_private.h"

#include "ipsec/connection.h"
#include "ipsec/vici_message.h"

#include <string.h>

/* Unless the kernel reports a change, a count of SAs serves this many times as long as it took. */
enum { COUNT_REUSE_FACTOR = 200 };

static GArray *current_sas(struct ipsec *ipsec)
{
    GArray *sas = ipsec->xfrm != NULL ? xfrm_dump_sas(ipsec->xfrm, NULL) : NULL;
    return sas != NULL ? sas : g_array_new(FALSE, FALSE, sizeof(struct kernel_sa));
}

void ipsec_refresh(struct ipsec *ipsec)
{
    if (ipsec->roster == NULL || ipsec->roster->tracked->len == 0)
        return;
    int64_t start = g_get_monotonic_time();
    g_autoptr(GArray) sas = current_sas(ipsec);
    roster_count_sas(ipsec->roster, sas);
    for (unsigned i = 0; i < sas->len; i++)
        histories_meter(ipsec->histories, ipsec->roster, &g_array_index(sas, struct kernel_sa, i));
    ipsec->count_expires = start + (g_get_monotonic_time() - start) * COUNT_REUSE_FACTOR;
}

static enum tunnel_state state_of(const struct ipsec *ipsec, const struct tracked *tracked,
                                  const char **detail)
{
    *detail = tracked->found.problem;
    if (*detail != NULL)
        return TUNNEL_DOWN;
    if (tracked_is_up(tracked)) {
        *detail = tracked->gap;
        return TUNNEL_UP;
    }
    if (tracked->connection != NULL)
        return charon_tunnel_state(ipsec->charon, tracked, detail);
    if (tracked->tunnel->kind == TUNNEL_STATIC)
        return TUNNEL_CONNECTING; /* the audit that will restore its SAs is due */
    *detail = "no packet can match its selectors; give both sides a prefix of the same family";
    return TUNNEL_DOWN;
}

static struct tunnel_status status_of(struct ipsec *ipsec, const struct tracked *tracked)
{
    const char *detail = NULL;
    struct tunnel_status status = {.number = tracked->tunnel->number};
    status.state = state_of(ipsec, tracked, &detail);
    if (detail != NULL) {
        status.degraded = status.state == TUNNEL_UP;
        g_strlcpy(status.detail, detail, sizeof status.detail);
        history_note_failure(history_of(ipsec->histories, status.number), detail);
    }
    return status;
}

GArray *ipsec_tunnel_statuses(struct ipsec *ipsec)
{
    GArray *statuses = g_array_new(FALSE, FALSE, sizeof(struct tunnel_status));
    if (g_get_monotonic_time() >= ipsec->count_expires)
        ipsec_refresh(ipsec);
    for (unsigned i = 0; ipsec->roster != NULL && i < ipsec->roster->tracked->len; i++) {
        struct tunnel_status status = status_of(ipsec, ipsec->roster->tracked->pdata[i]);
        g_array_append_val(statuses, status);
    }
    return statuses;
}

/* While a tunnel is not up, its packets are dropped whatever their source. */
static void note_strays(struct history *history, const struct tracked *tracked, bool up)
{
    const struct stray *stray = &tracked->found.stray;
    if (!up || history->strays_until == 0)
        history->strays_until = up ? (uint64_t)g_get_real_time() / G_USEC_PER_SEC : 0;
    if (!up || stray->when <= history->strays_until)
        return;
    history->strays_until = stray->when;

    g_autofree char *words = g_strdup_printf(
        "dropped packets for %s whose source is outside the selectors; if the gateway masquerades "
        "them, exempt them from that and reopen their flows, or else widen the selectors",
        prefix_format(&stray->destination).text);
    g_autofree char *name = g_strescape(tracked->tunnel->name, NULL);
    if (g_strcmp0(words, history->failure) != 0)
        g_warning("tunnel \"%s\": %s", name, words);
    history_note_failure(history, words);
}

static void note_repairs(struct repairs *repairs, const struct roster *roster)
{
    const struct tracked *first = NULL;
    unsigned count = 0;
    for (unsigned i = 0; i < roster->tracked->len; i++) {
        const struct tracked *tracked = roster->tracked->pdata[i];
        if (tracked->found.repair != NULL && count++ == 0)
            first = tracked;
    }
    if (first == NULL)
        return;
    g_autofree char *name = g_strescape(first->tunnel->name, NULL);
    g_free(repairs->latest);
    repairs->latest = g_strdup_printf("tunnel \"%s\" had lost %s (tunnels restored: %u)", name,
                                      first->found.repair, count);
    repairs->count++;
    g_warning("%s", repairs->latest);
}

void monitor_note_audit(struct ipsec *ipsec)
{
    ipsec_refresh(ipsec);
    histories_prune(ipsec->histories, ipsec->roster);
    note_repairs(&ipsec->repairs, ipsec->roster);
    for (unsigned i = 0; i < ipsec->roster->tracked->len; i++) {
        struct tracked *tracked = ipsec->roster->tracked->pdata[i];
        bool up = status_of(ipsec, tracked).state == TUNNEL_UP;
        note_strays(history_of(ipsec->histories, tracked->tunnel->number), tracked, up);
        tracked->was_sound = tracked->found.problem == NULL;
    }
}

static void count_child_rekeys(struct ipsec *ipsec, const struct vici_node *session)
{
    vici_each (child, vici_find(session, "child-sas")) {
        unsigned number = reqid_tunnel((uint32_t)vici_number(vici_find(child, "new"), "reqid", 10));
        if (ipsec_has_tunnel(ipsec, number))
            history_of(ipsec->histories, number)->rekeys++;
    }
}

static void count_ike_rekey(struct ipsec *ipsec, const struct vici_node *session)
{
    const struct connection *connection =
        g_hash_table_lookup(ipsec->roster->connections, session->name);
    for (unsigned i = 0; connection != NULL && i < connection->members->len; i++) {
        const struct tracked *tracked = connection->members->pdata[i];
        history_of(ipsec->histories, tracked->tunnel->number)->ike_rekeys += tracked_is_up(tracked);
    }
}

void monitor_note_event(void *data, const char *event, const struct vici_node *message)
{
    struct ipsec *ipsec = data;
    const struct vici_node *session = vici_first(message);
    if (ipsec->roster == NULL || session == NULL)
        return;
    if (strcmp(event, "child-rekey") == 0)
        count_child_rekeys(ipsec, session);
    else if (strcmp(event, "ike-rekey") == 0)
        count_ike_rekey(ipsec, session);
}

const struct history *ipsec_history(struct ipsec *ipsec, unsigned tunnel)
{
    return history_of(ipsec->histories, tunnel);
}

const struct repairs *ipsec_repairs(const struct ipsec *ipsec)
{
    return &ipsec->repairs;
}

GArray *ipsec_sa_statuses(struct ipsec *ipsec)
{
    GArray *statuses = g_array_new(FALSE, FALSE, sizeof(struct sa_status));
    g_autoptr(GArray) sas = current_sas(ipsec);
    uint64_t now = (uint64_t)g_get_real_time() / G_USEC_PER_SEC;

    for (unsigned i = 0; i < sas->len; i++) {
        const struct kernel_sa *sa = &g_array_index(sas, struct kernel_sa, i);
        if (sa->larval || !ipsec_has_tunnel(ipsec, sa->tunnel))
            continue;
        struct sa_status status = {
            .tunnel = sa->tunnel,
            .inbound = sa->inbound,
            .spi = sa->spi,
            .source = sa->source,
            .destination = sa->destination,
            .protocol = sa->protocol,
            .transport = sa->transport,
            .packets = sa->packets,
            .octets = sa->octets,
            .age = (uint32_t)(now - MIN(sa->added, now)),
        };
        g_autofree char *keywords = algorithms_keywords(sa->cipher, sa->key_bits, sa->integrity);
        g_strlcpy(status.algorithms, sa->protocol == IPPROTO_COMP ? COMPRESSION : keywords,
                  sizeof status.algorithms);
        g_array_append_val(statuses, status);
    }
    return statuses;
}

GPtrArray *ipsec_list_sessions(struct ipsec *ipsec)
{
    return charon_list(ipsec->charon, "list-sas", "list-sa");
}

GPtrArray *ipsec_list_connections(struct ipsec *ipsec)
{
    return charon_list(ipsec->charon, "list-conns", "list-conn");
}

bool ipsec_has_tunnel(const struct ipsec *ipsec, unsigned tunnel)
{
    return ipsec->roster != NULL && roster_find(ipsec->roster, tunnel) != NULL;
}

const char *ipsec_objection(struct ipsec *ipsec, unsigned tunnel, enum tunnel_command command)
{
    const struct tracked *tracked = roster_find(ipsec->roster, tunnel);
    if (command == COMMAND_NONE)
        return NULL;
    if (tracked->tunnel->kind == TUNNEL_STATIC)
        return command == COMMAND_CLEAR
                   ? NULL
                   : "a static tunnel negotiates nothing. To rekey it, change its secrets.";
    if (tracked->connection == NULL)
        return "the tunnel cannot be negotiated. Mend what palisadeTunnelDetail says.";
    if (!charon_is_connected(ipsec->charon))
        return "the IKE daemon is absent. Start charon.";
    if (command == COMMAND_INITIATE && tracked->tunnel->peer.size == 0)
        return "the peer has no address. Initiate from its end.";
    if (g_get_monotonic_time() >= ipsec->count_expires)
        ipsec_refresh(ipsec);
    if (command == COMMAND_REKEY && !tracked_is_up(tracked))
        return "the tunnel has no SA to rekey. Initiate it.";
    return NULL;
}

void ipsec_command(struct ipsec *ipsec, unsigned tunnel, enum tunnel_command command)
{
    if (command == COMMAND_NONE || !ipsec_has_tunnel(ipsec, tunnel) ||
        ipsec_objection(ipsec, tunnel, command) != NULL)
        return;
    struct tracked *tracked = roster_find(ipsec->roster, tunnel);
    if (tracked->tunnel->kind == TUNNEL_STATIC)
        tracked->forget_replays = true;
    else
        charon_command(ipsec->charon, tracked, command);
    ipsec_audit_soon(ipsec);
}
