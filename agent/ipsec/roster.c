#include "ipsec/roster.h"

#include "ipsec/connection.h"

static void tracked_free(void *data)
{
    struct tracked *tracked = data;
    g_free(tracked->child_name);
    g_free(tracked->logged);
    g_free(tracked->gap);
    g_free(tracked->found.problem);
    g_free(tracked);
}

struct roster *roster_new(GPtrArray *tunnels, const struct marks *marks)
{
    struct roster *roster = g_new0(struct roster, 1);
    roster->marks = *marks;
    roster->tunnels = g_ptr_array_ref(tunnels);
    roster->tracked = g_ptr_array_new_full(tunnels->len, tracked_free);
    roster->by_number = g_hash_table_new(NULL, NULL);

    for (unsigned i = 0; i < tunnels->len; i++) {
        struct tracked *tracked = g_new0(struct tracked, 1);
        tracked->tunnel = tunnels->pdata[i];
        g_ptr_array_add(roster->tracked, tracked);
        g_hash_table_insert(roster->by_number, GUINT_TO_POINTER(tracked->tunnel->number), tracked);
    }
    roster->connections = connections_gather(roster->tracked, marks);
    return roster;
}

void roster_free(struct roster *roster)
{
    if (roster == NULL)
        return;
    g_hash_table_unref(roster->connections);
    g_hash_table_unref(roster->by_number);
    g_ptr_array_unref(roster->tracked);
    g_ptr_array_unref(roster->tunnels);
    g_free(roster);
}

struct tracked *roster_find(const struct roster *roster, unsigned number)
{
    return g_hash_table_lookup(roster->by_number, GUINT_TO_POINTER(number));
}

bool roster_negotiates(const struct roster *roster, unsigned number)
{
    const struct tracked *tracked = roster_find(roster, number);
    return tracked != NULL && tracked->connection != NULL;
}

void roster_forget_findings(struct roster *roster)
{
    for (unsigned i = 0; i < roster->tracked->len; i++) {
        struct tracked *tracked = roster->tracked->pdata[i];
        g_free(tracked->found.problem);
        tracked->found = (struct findings){.problem = g_strdup(tracked->tunnel->obstacle)};
    }
}

void roster_count_sas(struct roster *roster, const GArray *sas)
{
    for (unsigned i = 0; i < roster->tracked->len; i++) {
        struct findings *found = &((struct tracked *)roster->tracked->pdata[i])->found;
        found->has_inbound = found->has_outbound = found->has_larval = false;
        found->sa_count = 0;
    }
    for (unsigned i = 0; i < sas->len; i++) {
        const struct kernel_sa *sa = &g_array_index(sas, struct kernel_sa, i);
        struct tracked *tracked = roster_find(roster, sa->tunnel);
        if (tracked == NULL)
            continue;
        tracked->found.sa_count += !sa->larval;
        if (sa->larval)
            tracked->found.has_larval = true;
        else if (sa->inbound)
            tracked->found.has_inbound = true;
        else
            tracked->found.has_outbound = true;
    }
}

bool tracked_is_usable(const struct tracked *tracked)
{
    const struct tunnel *tunnel = tracked->tunnel;
    return tunnel->obstacle == NULL &&
           (tunnel->kind == TUNNEL_STATIC || tunnel_has_traffic(tunnel));
}

bool tracked_is_up(const struct tracked *tracked)
{
    const struct tunnel *tunnel = tracked->tunnel;
    if (tunnel->kind == TUNNEL_STATIC)
        return tracked->found.sa_count == tunnel->inbound.count + tunnel->outbound.count;
    return tracked->found.has_inbound && tracked->found.has_outbound;
}

void tracked_report(struct tracked *tracked, const char *format, ...)
{
    if (tracked->found.problem != NULL)
        return;
    va_list arguments;
    va_start(arguments, format);
    tracked->found.problem = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

void tracked_note_repair(struct tracked *tracked, const char *what)
{
    if (tracked->found.repair == NULL)
        tracked->found.repair = what;
}

void tracked_refuse(struct tracked *tracked, const GError *error)
{
    if (!tracked->found.refused)
        g_clear_pointer(&tracked->found.problem, g_free);
    tracked->found.refused = true;
    tracked_report(tracked, "%s", error->message);
}
