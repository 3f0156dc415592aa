#include "ipsec/refusals.h"

#include <string.h>

enum { LINES_PER_SECOND = 5 };

void refusals_clear(struct refusals *refusals)
{
    g_clear_pointer(&refusals->tunnels, g_hash_table_unref);
}

void refusals_watch(struct refusals *refusals, const struct roster *roster)
{
    refusals_clear(refusals);
    refusals->tunnels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (unsigned i = 0; i < roster->tunnels->len; i++) {
        const struct tunnel *tunnel = roster->tunnels->pdata[i];
        if (!tunnel->ike.log_refusals || tunnel->obstacle == NULL)
            continue;
        /* Without an address, any caller that charon has no use for may be the peer. */
        g_hash_table_insert(
            refusals->tunnels,
            g_strdup(tunnel->peer.size != 0 ? address_format(&tunnel->peer).text : ""),
            g_strescape(tunnel->name, NULL));
    }
}

static bool may_log(struct refusals *refusals)
{
    int64_t second = g_get_monotonic_time() / G_USEC_PER_SEC;
    refusals->lines = second == refusals->second ? refusals->lines + 1 : 1;
    refusals->second = second;
    return refusals->lines <= LINES_PER_SECOND;
}

/* charon gives up on a caller at its first message, or else once it has named itself. */
void refusals_hear(struct refusals *refusals, const char *log_message)
{
    if (refusals->tunnels == NULL || g_hash_table_size(refusals->tunnels) == 0)
        return;
    const char *dots = strstr(log_message, "...");
    bool unwanted = g_str_has_prefix(log_message, "no IKE config found for ");
    if (dots == NULL ||
        !(unwanted || g_pattern_match_simple("looking for*peer configs *", log_message)))
        return;

    g_autofree char *caller = g_strndup(dots + 3, strcspn(dots + 3, ",["));
    const char *tunnel = g_hash_table_lookup(refusals->tunnels, caller);
    if (tunnel == NULL && unwanted)
        tunnel = g_hash_table_lookup(refusals->tunnels, "");
    if (tunnel != NULL && may_log(refusals))
        g_message("tunnel \"%s\": rejected IKE from %s", tunnel, caller);
}
