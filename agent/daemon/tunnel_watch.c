#include "daemon/tunnel_watch.h"

#include "mib.h"

/* A large hub spends at most one part in this many of its time on looking. */
enum { COST_FACTOR = 20 };

enum news { NEWS_NONE, NEWS_UP, NEWS_LOST, NEWS_FAILED };

/* What the managers last heard of a tunnel, and what they should hear. The two differ only while
 * the notifier has no room, so the last word on each tunnel is late at worst. */
struct story {
    enum news told, latest;
};

struct tunnel_watch {
    struct enforcer *enforcer;
    struct notifier *notifier;
    GHashTable *stories; /* by the tunnel's number */
    gint64 next_poll;
};

static GHashTable *stories_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

struct tunnel_watch *tunnel_watch_new(struct enforcer *enforcer, struct notifier *notifier)
{
    struct tunnel_watch *watch = g_new(struct tunnel_watch, 1);
    *watch = (struct tunnel_watch){enforcer, notifier, stories_new()};
    return watch;
}

void tunnel_watch_free(struct tunnel_watch *watch)
{
    g_hash_table_unref(watch->stories);
    g_free(watch);
}

static enum news news_of(enum tunnel_state state, enum news former)
{
    if (state == TUNNEL_IDLE || state == TUNNEL_CONNECTING)
        return former == NEWS_UP ? NEWS_LOST : former;
    return state == TUNNEL_DOWN ? NEWS_FAILED : NEWS_UP;
}

static void tell(struct notifier *notifier, struct story *story, const struct tunnel *tunnel,
                 const struct tunnel_status *status)
{
    enum news news = news_of(status->state, story->latest);
    if (news != story->latest && story->latest != story->told)
        notifier->suppressed++;
    story->latest = news;
    if (news == story->told || !notifier_has_room(notifier, TOPIC_TUNNELS))
        return;

    story->told = news;
    struct value values[] = {
        value_text(tunnel->name),          value_number(status->state),
        value_address_type(&tunnel->peer), value_address(&tunnel->peer),
        value_text(status->detail),
    };
    notifier_post(notifier, TOPIC_TUNNELS,
                  news == NEWS_UP ? &palisadeTunnelUp : &palisadeTunnelDown,
                  &(struct key){1, {tunnel->number}}, values);
}

/* True if the plan must be made again. */
static bool follow(struct tunnel_watch *watch, GHashTable *former_stories,
                   const struct tunnel *tunnel, const struct tunnel_status *status)
{
    void *number = GUINT_TO_POINTER(tunnel->number);
    struct story *story = NULL;
    if (!g_hash_table_steal_extended(former_stories, number, NULL, (void **)&story))
        story = g_new0(struct story, 1);
    g_hash_table_insert(watch->stories, number, story);

    bool was_up = story->latest == NEWS_UP;
    tell(watch->notifier, story, tunnel, status);
    if (story->latest == NEWS_UP)
        g_hash_table_add(watch->enforcer->tunnels_up, number);
    return tunnel->watched && was_up != (story->latest == NEWS_UP);
}

bool tunnel_watch_poll(struct tunnel_watch *watch)
{
    const GPtrArray *tunnels = watch->enforcer->plan->tunnels;
    gint64 started = g_get_monotonic_time();
    if (started < watch->next_poll || tunnels->len + g_hash_table_size(watch->stories) == 0)
        return false;

    g_autoptr(GArray) statuses = ipsec_tunnel_statuses(watch->enforcer->ipsec);
    g_autoptr(GHashTable) by_number = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < statuses->len; i++) {
        struct tunnel_status *status = &g_array_index(statuses, struct tunnel_status, i);
        g_hash_table_insert(by_number, GUINT_TO_POINTER(status->number), status);
    }

    g_autoptr(GHashTable) former_stories = watch->stories;
    watch->stories = stories_new();
    g_hash_table_remove_all(watch->enforcer->tunnels_up);
    bool stale = false;
    for (size_t i = 0; i < tunnels->len; i++) {
        const struct tunnel *tunnel = tunnels->pdata[i];
        const struct tunnel_status *status =
            g_hash_table_lookup(by_number, GUINT_TO_POINTER(tunnel->number));
        stale |= status && follow(watch, former_stories, tunnel, status);
    }
    watch->next_poll = started + (g_get_monotonic_time() - started) * COST_FACTOR;
    return stale;
}
