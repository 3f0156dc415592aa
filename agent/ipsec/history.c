#include "ipsec/history.h"

#include <string.h>

/* An SA's last figures come with the news of its end, which may follow a dump that lacks it. */
enum { METER_RETENTION_SECONDS = 60 };

struct meter {
    /* This has no padding, so it compares as bytes. */
    struct sa_id {
        uint64_t added;
        uint32_t tunnel, inbound, spi, stamp;
    } id;
    struct traffic reading;
    int64_t seen;
};

struct histories {
    GHashTable *by_tunnel;
    GHashTable *meters; /* a set */
};

static unsigned id_hash(const void *id)
{
    return ((const struct sa_id *)id)->spi + ((const struct sa_id *)id)->tunnel;
}

static gboolean id_equal(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct sa_id)) == 0;
}

static void history_free(void *history)
{
    g_free(((struct history *)history)->failure);
    g_free(history);
}

struct histories *histories_new(void)
{
    struct histories *histories = g_new(struct histories, 1);
    histories->by_tunnel = g_hash_table_new_full(NULL, NULL, NULL, history_free);
    histories->meters = g_hash_table_new_full(id_hash, id_equal, g_free, NULL);
    return histories;
}

void histories_free(struct histories *histories)
{
    g_hash_table_unref(histories->by_tunnel);
    g_hash_table_unref(histories->meters);
    g_free(histories);
}

struct history *history_of(struct histories *histories, unsigned tunnel)
{
    struct history *history = g_hash_table_lookup(histories->by_tunnel, GUINT_TO_POINTER(tunnel));
    if (history == NULL) {
        history = g_new0(struct history, 1);
        history->began = seconds_now();
        g_hash_table_insert(histories->by_tunnel, GUINT_TO_POINTER(tunnel), history);
    }
    return history;
}

void history_note_failure(struct history *history, const char *words)
{
    if (g_strcmp0(history->failure, words) != 0) {
        g_free(history->failure);
        history->failure = g_strdup(words);
    }
    history->failed = seconds_now();
}

/* One SA speaks for a bundle: the innermost that sees every packet, as IPComp's does not. */
static bool speaks_for(const struct tunnel *tunnel, const struct kernel_sa *sa)
{
    const struct bundle *bundle = sa->inbound ? &tunnel->inbound : &tunnel->outbound;
    if (bundle->count == 0)
        return sa->protocol != IPPROTO_COMP;
    bool passed_over = bundle->count > 1 && bundle->sas[0].protocol == IPPROTO_COMP;
    return sa->protocol == bundle->sas[passed_over].protocol;
}

void histories_meter(struct histories *histories, const struct roster *roster,
                     const struct kernel_sa *sa)
{
    const struct tracked *tracked = roster_find(roster, sa->tunnel);
    if (tracked == NULL || sa->larval || !speaks_for(tracked->tunnel, sa))
        return;
    struct sa_id id = {sa->added, sa->tunnel, sa->inbound, sa->spi, sa->stamp};
    struct meter *meter = g_hash_table_lookup(histories->meters, &id);
    if (meter == NULL) {
        meter = g_new0(struct meter, 1);
        meter->id = id;
        g_hash_table_add(histories->meters, meter);
    }
    meter->seen = seconds_now();
    if (sa->packets <= meter->reading.packets) /* news may be older than the latest dump */
        return;

    struct history *history = history_of(histories, sa->tunnel);
    struct traffic *total = sa->inbound ? &history->in : &history->out;
    total->packets += sa->packets - meter->reading.packets;
    total->octets += sa->octets - MIN(meter->reading.octets, sa->octets);
    meter->reading = (struct traffic){sa->packets, sa->octets};
}

static gboolean is_unlisted(void *tunnel, void *history G_GNUC_UNUSED, void *roster)
{
    return roster_find(roster, GPOINTER_TO_UINT(tunnel)) == NULL;
}

static gboolean is_long_gone(void *meter, void *same G_GNUC_UNUSED, void *now)
{
    return ((struct meter *)meter)->seen + METER_RETENTION_SECONDS < *(int64_t *)now;
}

void histories_prune(struct histories *histories, const struct roster *roster)
{
    int64_t now = seconds_now();
    g_hash_table_foreach_remove(histories->by_tunnel, is_unlisted, (void *)roster);
    g_hash_table_foreach_remove(histories->meters, is_long_gone, &now);
}
