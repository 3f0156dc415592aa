#include "netfilter/netfilter.h"

#include "base/error.h"
#include "netfilter/hooks.h"
#include "netfilter/overlay.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    SLACK_BYTES = 4 << 20,
    QUIET_SECONDS = 2, /* how long an overlay waits for another change */
};

struct netfilter {
    struct marks marks;
    enum backend_kind kind;
    const struct backend *backend;
    void *tables;
    bool other_cleared; /* of what the other back end may have left */
    uint64_t commits;

    struct ruleset *rulesets[FAMILY_COUNT];   /* NULL for a family that the kernel lacks */
    struct baseline *baselines[FAMILY_COUNT]; /* NULL unless the ruleset may have an overlay */
    gint64 overlaid_at;

    GHashTable *retired; /* name -> struct counter: from chains that are gone */
    GHashTable *current; /* the same, from the chains that were there at the last reading */
};

static bool kernel_has(enum family family)
{
    int fd = socket(family == FAMILY_IPV6 ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno != EAFNOSUPPORT;
    close(fd);
    return true;
}

struct netfilter *netfilter_new(enum backend_kind kind, const struct marks *marks)
{
    if (kind == BACKEND_AUTO)
        kind = iptables_in_use() || !nftables_available() ? BACKEND_IPTABLES : BACKEND_NFTABLES;
    struct netfilter *netfilter = g_new0(struct netfilter, 1);
    netfilter->marks = *marks;
    netfilter->kind = kind;
    netfilter->backend = kind == BACKEND_IPTABLES ? &iptables_backend : &nftables_backend;
    if (kind == BACKEND_IPTABLES)
        iptables_load();
    netfilter->tables = netfilter->backend->open();
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        netfilter->rulesets[family] = kernel_has(family) ? ruleset_new(family) : NULL;
    netfilter->retired = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    netfilter->current = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return netfilter;
}

void netfilter_fold_next(struct netfilter *netfilter)
{
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        g_clear_pointer(&netfilter->baselines[family], baseline_free);
}

void netfilter_free(struct netfilter *netfilter)
{
    netfilter_fold_next(netfilter);
    netfilter->backend->close(netfilter->tables);
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        g_clear_pointer(&netfilter->rulesets[family], ruleset_free);
    g_hash_table_unref(netfilter->retired);
    g_hash_table_unref(netfilter->current);
    g_free(netfilter);
}

enum backend_kind netfilter_backend(const struct netfilter *netfilter)
{
    return netfilter->kind;
}

bool netfilter_needs_routes(const struct netfilter *netfilter)
{
    return !netfilter->backend->dialect.steers_after_dnat;
}

/* Whether an overlay will do for this plan. */
static bool lay_over(struct netfilter *netfilter, enum family family, const struct plan *plan)
{
    struct ruleset *ruleset = netfilter->rulesets[family];
    uint64_t former = ruleset->overlay ? ruleset->overlay->hooks[HOOK_FORWARD]->hash : 0;
    g_clear_pointer(&ruleset->overlay, ruleset_free);
    if (netfilter->baselines[family])
        ruleset->overlay = overlay_make(netfilter->baselines[family], plan);
    if (ruleset->overlay && ruleset->overlay->hooks[HOOK_FORWARD]->hash != former)
        netfilter->overlaid_at = g_get_monotonic_time();
    return ruleset->overlay != NULL;
}

static bool fill_ruleset(struct netfilter *netfilter, enum family family, const struct plan *plan,
                         GError **error)
{
    const struct dialect *dialect = &netfilter->backend->dialect;
    struct ruleset **ruleset = &netfilter->rulesets[family];
    struct baseline **baseline = &netfilter->baselines[family];
    g_clear_pointer(baseline, baseline_free);
    if ((*ruleset)->epoch != plan->epoch || arena_is_outgrown((*ruleset)->arena, SLACK_BYTES)) {
        ruleset_free(*ruleset);
        *ruleset = ruleset_new(family);
        (*ruleset)->epoch = plan->epoch;
    }
    g_autoptr(GHashTable) judges = plan_judges(plan, family);
    hooks_make(*ruleset, plan, judges, &netfilter->marks, dialect, (*ruleset)->hooks);
    if (dialect->has_overlays)
        *baseline = baseline_new(*ruleset, plan, &netfilter->marks, dialect);
    (*ruleset)->taken = *baseline ? netfilter->marks.taken : 0;

    for (enum hook hook = 0; hook < HOOK_COUNT && dialect->max_depth; hook++)
        if ((*ruleset)->hooks[hook] && (*ruleset)->hooks[hook]->depth > dialect->max_depth)
            return fail(error,
                        "a compound filter branches on too many levels for nftables, whose "
                        "chains nest only %u deep. Split its rule into several.",
                        dialect->max_depth);
    return true;
}

/* The agent may have last run on the other back end. */
static bool clear_other(struct netfilter *netfilter)
{
    const struct backend *other =
        netfilter->kind == BACKEND_IPTABLES ? &nftables_backend : &iptables_backend;
    struct ruleset *empty[FAMILY_COUNT];
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        empty[family] = netfilter->rulesets[family] ? ruleset_new(family) : NULL;
    void *tables = other->open();
    bool cleared = other->sync(tables, empty, netfilter->retired, &netfilter->commits, NULL);
    other->close(tables);
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        g_clear_pointer(&empty[family], ruleset_free);
    return cleared || (other == &nftables_backend && !nftables_available());
}

bool netfilter_enforce(struct netfilter *netfilter, const struct plan *plan, GError **error)
{
    bool filled = true;
    for (enum family family = 0; family < FAMILY_COUNT && filled; family++)
        if (netfilter->rulesets[family] && !lay_over(netfilter, family, plan))
            filled = fill_ruleset(netfilter, family, plan, error);
    if (!filled || !netfilter->backend->sync(netfilter->tables, netfilter->rulesets,
                                             netfilter->retired, &netfilter->commits, error)) {
        netfilter_fold_next(netfilter);
        return false;
    }
    if (!netfilter->other_cleared)
        netfilter->other_cleared = clear_other(netfilter);
    return true;
}

bool netfilter_wants_folding(const struct netfilter *netfilter)
{
    bool overlaid = false;
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        overlaid |= netfilter->rulesets[family] && netfilter->rulesets[family]->overlay;
    return overlaid &&
           g_get_monotonic_time() - netfilter->overlaid_at >= QUIET_SECONDS * G_TIME_SPAN_SECOND;
}

bool netfilter_disturbed(const struct netfilter *netfilter)
{
    return !netfilter->other_cleared || netfilter->backend->disturbed(netfilter->tables);
}

uint64_t netfilter_commits(const struct netfilter *netfilter)
{
    return netfilter->commits;
}

void netfilter_read_counters(struct netfilter *netfilter)
{
    g_hash_table_remove_all(netfilter->current);
    netfilter->backend->count(netfilter->tables, netfilter->current);
}

struct counter netfilter_counter(const struct netfilter *netfilter, const char *name)
{
    struct counter sum = {0, 0};
    const struct counter *parts[] = {g_hash_table_lookup(netfilter->retired, name),
                                     g_hash_table_lookup(netfilter->current, name)};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        sum.packets += parts[i] ? parts[i]->packets : 0;
        sum.octets += parts[i] ? parts[i]->octets : 0;
    }
    return sum;
}

void netfilter_forget_counter(struct netfilter *netfilter, const char *name)
{
    g_hash_table_remove(netfilter->retired, name);
}
