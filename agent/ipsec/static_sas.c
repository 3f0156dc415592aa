#include "ipsec/static_sas.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* An SA that is put back skips to the end of the sequence numbers that the ledger has reserved, so
 * that the peer does not take its packets for replays. A reservation is renewed when half is used,
 * and is sized to last for some minutes at the SA's recent rate. */
enum { RESERVE_MIN = 1 << 20, RESERVE_MAX = 1 << 28, RESERVE_SECONDS = 240 };
enum { DIGEST_DIGITS = 32 };

/* An SA that goes into the kernel once the ledger is on disk. */
struct addition {
    struct tracked *tracked;
    struct new_sa sa;
    struct ledger_entry *entry;
};

struct sync {
    const struct marks *marks;
    struct xfrm *xfrm;
    struct ledger *ledger;
    GHashTable *unclaimed; /* the kernel's static SAs that no tunnel has claimed yet */
    GArray *additions;
    uint64_t now;
};

/* Inbound SAs are told apart by protocol and SPI, and outbound ones by their peer too. */
static unsigned place_hash(const void *sa)
{
    const struct kernel_sa *place = sa;
    unsigned hash = place->spi;
    for (size_t i = 0; !place->inbound && i < place->destination.size; i++)
        hash = hash * 131 + place->destination.bytes[i];
    return hash;
}

static gboolean place_equal(const void *first, const void *second)
{
    const struct kernel_sa *a = first;
    const struct kernel_sa *b = second;
    return a->spi == b->spi && a->protocol == b->protocol && a->inbound == b->inbound &&
           (a->inbound || address_equal(&a->destination, &b->destination));
}

/* Connecting a datagram socket consults the routes, and sends nothing. */
static struct address source_towards(const struct address *peer)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } name;
    memset(&name, 0, sizeof name);
    name.any.sa_family = (sa_family_t)address_af(peer);
    void *bytes = peer->size == 4 ? (void *)&name.v4.sin_addr : (void *)&name.v6.sin6_addr;
    memcpy(bytes, peer->bytes, peer->size);

    socklen_t size = sizeof name;
    int fd = socket(name.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return (struct address){0};
    bool routed = connect(fd, &name.any, size) == 0 && getsockname(fd, &name.any, &size) == 0;
    close(fd);
    return address_from_bytes(bytes, routed ? peer->size : 0);
}

static void add_key(GChecksum *digest, GBytes *key)
{
    if (key != NULL)
        g_checksum_update(digest, g_bytes_get_data(key, NULL), (gssize)g_bytes_get_size(key));
}

/* Names what the peer would take for the same SA. */
static char *identify(const struct new_sa *sa)
{
    const struct static_sa *settings = sa->settings;
    g_autofree char *text =
        g_strdup_printf("%s %s %u %u %u ", sa->inbound ? "from" : "to",
                        address_format(sa->inbound ? &sa->source : &sa->destination).text,
                        settings->spi, settings->cipher ? settings->cipher->esp_number : 0,
                        settings->integrity ? settings->integrity->esp_number : 0);

    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(digest, (const uint8_t *)text, -1);
    add_key(digest, settings->cipher_key);
    add_key(digest, settings->integrity_key);
    return g_strndup(g_checksum_get_string(digest), DIGEST_DIGITS);
}

static uint32_t stamp_of(const struct new_sa *sa, const char *id)
{
    const struct static_sa *settings = sa->settings;
    g_autofree char *text = g_strdup_printf(
        "%s %u %s %s %d %d %x/%x %x/%x %u %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT, id, sa->tunnel,
        address_format(&sa->source).text, address_format(&sa->destination).text,
        sa->transport + (sa->transport && sa->any_family), sa->clear_df, sa->mark.v, sa->mark.m,
        sa->set_mark.v, sa->set_mark.m, settings->replay_window, settings->lifetime.seconds,
        settings->lifetime.octets);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    digest[8] = '\0';
    return (uint32_t)g_ascii_strtoull(digest, NULL, 16) | SA_STAMPED;
}

static struct new_sa describe(const struct tracked *tracked, bool inbound, unsigned layer,
                              const struct marks *marks)
{
    const struct tunnel *tunnel = tracked->tunnel;
    const struct bundle *bundle = inbound ? &tunnel->inbound : &tunnel->outbound;
    struct new_sa sa = {.tunnel = tunnel->number, .inbound = inbound};
    sa.settings = &bundle->sas[layer];
    sa.transport = tunnel->transport || layer > 0;
    sa.any_family = !tunnel->transport; /* each SA of a bundle must match the innermost packet */
    if (inbound) {
        sa.source = tunnel->peer;
        sa.destination = tracked->found.local;
        /* An inner SA could also be reached without the outer one, which may be the only one that
         * authenticates; and a packet that was left uncompressed skips IPComp's. */
        if (layer == bundle->count - 1)
            sa.set_mark =
                (struct xfrm_mark){marks_arrival(marks, tunnel_arrival(tunnel)), marks->arrival};
    } else {
        sa.source = tracked->found.local;
        sa.destination = tunnel->peer;
        sa.mark = (struct xfrm_mark){marks_departure(marks, tunnel->number), marks->departure};
        sa.set_mark = (struct xfrm_mark){0, marks->all};
        sa.clear_df = tunnel->clear_df && !sa.transport;
    }
    return sa;
}

static void reserve_beyond(struct ledger_entry *entry, uint64_t sequence, uint64_t count,
                           uint64_t now)
{
    entry->reserved = MIN(MAX(sequence + count, entry->reserved), UINT32_MAX);
    entry->reserved_from = sequence;
    entry->reserved_at = now;
}

static void observe(struct ledger_entry *entry, const struct kernel_sa *sa, uint64_t now)
{
    if (entry->lifetime.octets != 0)
        entry->octets = sa->octets;
    if (sa->inbound || entry->reserved == UINT32_MAX)
        return;
    uint64_t sent = sa->sequence - MIN(entry->reserved_from, sa->sequence);
    if (sa->sequence + MAX(sent, RESERVE_MIN / 2) <= entry->reserved)
        return;
    uint64_t seconds = MAX(now - MIN(entry->reserved_at, now), 1);
    reserve_beyond(entry, sa->sequence,
                   CLAMP(sent * RESERVE_SECONDS / seconds, RESERVE_MIN, RESERVE_MAX), now);
}

/* Starts the SA's life if it is new, has come back, or was given another lifetime. */
static void start_life(struct ledger_entry *entry, struct lifetime lifetime, uint64_t now)
{
    if (entry->born == 0 || entry->retired != 0 || entry->lifetime.seconds != lifetime.seconds ||
        entry->lifetime.octets != lifetime.octets)
        *entry = (struct ledger_entry){lifetime, now, .reserved = entry->reserved};
}

/* False if nothing is left. */
static bool life_left(const struct ledger_entry *entry, uint64_t now, struct lifetime *left)
{
    struct lifetime limit = entry->lifetime;
    uint64_t seconds = now - MIN(entry->born, now);
    uint64_t octets = entry->earlier_octets + entry->octets;
    left->seconds = limit.seconds - MIN(seconds, limit.seconds);
    left->octets = limit.octets - MIN(octets, limit.octets);
    return entry->expired == 0 && (limit.seconds == 0 || left->seconds != 0) &&
           (limit.octets == 0 || left->octets != 0);
}

static void plan_addition(struct sync *sync, struct tracked *tracked, struct new_sa sa,
                          struct ledger_entry *entry)
{
    entry->stamp = sa.stamp;
    entry->earlier_octets += entry->octets;
    entry->octets = 0;
    if (!sa.inbound) {
        sa.sequence = (uint32_t)entry->reserved;
        reserve_beyond(entry, sa.sequence, RESERVE_MIN, sync->now);
    }
    g_array_append_val(sync->additions, ((struct addition){tracked, sa, entry}));
}

static void add(const struct sync *sync, const struct addition *addition)
{
    g_autoptr(GError) error = NULL;
    if (xfrm_add_sa(sync->xfrm, &addition->sa, &error))
        return;
    tracked_refuse(addition->tracked, error);
    if (!addition->sa.inbound) /* or each further attempt would use up a reservation */
        addition->entry->reserved = addition->sa.sequence;
}

static void sync_sa(struct sync *sync, struct tracked *tracked, struct new_sa sa)
{
    g_autofree char *id = identify(&sa);
    struct ledger_entry *entry = ledger_use(sync->ledger, id);
    if (tracked->found.local.size == 0)
        return;
    sa.stamp = stamp_of(&sa, id);

    struct kernel_sa place = {.inbound = sa.inbound, .destination = sa.destination};
    place.protocol = sa.settings->protocol;
    place.spi = sa.settings->spi;
    const struct kernel_sa *existing = g_hash_table_lookup(sync->unclaimed, &place);
    g_hash_table_remove(sync->unclaimed, &place);

    bool as_wanted = existing != NULL && existing->stamp == sa.stamp;
    if (as_wanted || (existing != NULL && existing->stamp == entry->stamp)) {
        observe(entry, existing, sync->now);
        sa.sequence = existing->sequence;
    }
    start_life(entry, sa.settings->lifetime, as_wanted ? existing->added : sync->now);
    bool alive = life_left(entry, sync->now, &sa.lifetime);
    if (sa.inbound && tracked->forget_replays) {
        as_wanted = false;
        sa.sequence = 0;
    }

    if (existing != NULL && !(as_wanted && alive))
        xfrm_delete_sa(sync->xfrm, existing);
    if (!alive)
        tracked_report(tracked, "the %s SA has reached its lifetime; give it new keys",
                       sa.inbound ? "inbound" : "outbound");
    else if (as_wanted)
        entry->stamp = sa.stamp;
    else
        plan_addition(sync, tracked, sa, entry);
    if (alive && existing == NULL && tracked->was_sound)
        tracked_note_repair(tracked, "its SAs");
    if (!sa.inbound && sa.sequence == UINT32_MAX)
        tracked_report(tracked, "the outbound SA has no sequence numbers left; give it new keys");
}

static void sync_tunnel(struct sync *sync, struct tracked *tracked)
{
    const struct tunnel *tunnel = tracked->tunnel;
    struct address local = tunnel->local.size != 0 ? tunnel->local : source_towards(&tunnel->peer);

    /* While the route is gone, the SAs keep the address that they have. */
    if (local.size != 0 || tracked->found.local.size != tunnel->peer.size)
        tracked->found.local = local;
    if (local.size == 0)
        tracked_report(tracked, "there is no route to %s; add one",
                       address_format(&tunnel->peer).text);
    for (unsigned layer = 0; layer < tunnel->inbound.count; layer++)
        sync_sa(sync, tracked, describe(tracked, true, layer, sync->marks));
    for (unsigned layer = 0; layer < tunnel->outbound.count; layer++)
        sync_sa(sync, tracked, describe(tracked, false, layer, sync->marks));
    tracked->forget_replays = false;
}

static void delete_unclaimed(void *sa, void *same G_GNUC_UNUSED, void *xfrm)
{
    xfrm_delete_sa(xfrm, sa);
}

void static_sas_sync(struct roster *roster, const struct snapshot *kernel, struct ledger *ledger)
{
    g_autoptr(GHashTable) unclaimed = g_hash_table_new(place_hash, place_equal);
    for (unsigned i = 0; i < kernel->sas->len; i++) {
        struct kernel_sa *sa = &g_array_index(kernel->sas, struct kernel_sa, i);
        if (!kernel_sa_is_static(sa))
            continue;
        g_hash_table_add(unclaimed, sa);
        struct tracked *tracked = roster_find(roster, sa->tunnel);
        if (tracked != NULL)
            tracked->found.local = sa->inbound ? sa->destination : sa->source;
    }

    g_autoptr(GArray) additions = g_array_new(FALSE, FALSE, sizeof(struct addition));
    struct sync sync = {&roster->marks, kernel->xfrm, ledger,
                        unclaimed,      additions,    (uint64_t)g_get_real_time() / G_USEC_PER_SEC};
    for (unsigned i = 0; i < roster->tracked->len; i++) {
        struct tracked *tracked = roster->tracked->pdata[i];
        if (tracked->tunnel->kind == TUNNEL_STATIC && tracked_is_usable(tracked))
            sync_tunnel(&sync, tracked);
    }
    if (!roster->staging) {
        g_hash_table_foreach(unclaimed, delete_unclaimed, kernel->xfrm);
        ledger_retire_unused(ledger, sync.now);
    }
    ledger_save(ledger);
    for (unsigned i = 0; i < additions->len; i++)
        add(&sync, &g_array_index(additions, struct addition, i));
}
