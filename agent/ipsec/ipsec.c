/* Staging, settling and self-healing are all one audit: look at the kernel and at charon, and
 * mend what differs from the roster. */
#include "ipsec/ipsec_private.h"

#include "base/error.h"
#include "ipsec/policies.h"
#include "ipsec/static_sas.h"

/* Audits recur, and events bring the next one forward. Either gap grows with the time that an
 * audit takes, so that a large hub spends a bounded share of its time on them. */
static const struct pace {
    int64_t min_ms, max_ms, cost_factor;
} routine = {2000, 15000, 20}, prompt = {200, 2000, 4};

enum { FINISH_SECONDS = 30 };

static void audit_settled(struct ipsec *ipsec);

static gboolean on_timer(void *data)
{
    struct ipsec *ipsec = data;
    ipsec->timer = 0;
    audit_settled(ipsec);
    return G_SOURCE_REMOVE;
}

static void cancel_audit(struct ipsec *ipsec)
{
    if (ipsec->timer != 0)
        g_source_remove(ipsec->timer);
    ipsec->timer = 0;
}

static void schedule_audit(struct ipsec *ipsec, const struct pace *pace)
{
    int64_t gap_ms = CLAMP(ipsec->cost_ms * pace->cost_factor, pace->min_ms, pace->max_ms);
    int64_t due_ms = g_get_monotonic_time() / 1000 + gap_ms;
    if (ipsec->roster == NULL || (ipsec->timer != 0 && ipsec->due_ms <= due_ms))
        return;
    cancel_audit(ipsec);
    ipsec->due_ms = due_ms;
    ipsec->timer = g_timeout_add((unsigned)gap_ms, on_timer, ipsec);
}

void ipsec_audit_soon(struct ipsec *ipsec)
{
    schedule_audit(ipsec, &prompt);
}

static void on_charon_arrival(void *data)
{
    schedule_audit(data, &prompt);
}

static void on_kernel_event(void *data, enum xfrm_event event, const struct kernel_sa *sa)
{
    struct ipsec *ipsec = data;
    if (ipsec->roster == NULL || ipsec->roster->tracked->len == 0)
        return;
    ipsec->count_expires = 0;
    if (event == XFRM_SA_EXPIRED || event == XFRM_SA_DELETED)
        histories_meter(ipsec->histories, ipsec->roster, sa);
    if (event == XFRM_SA_EXPIRED && kernel_sa_is_static(sa))
        ledger_note_expiry(ipsec->ledger, sa->stamp);

    const struct tracked *tracked = sa != NULL ? roster_find(ipsec->roster, sa->tunnel) : NULL;
    if (event == XFRM_SA_ADDED && tracked != NULL && tracked->tunnel->log) {
        g_autofree char *name = g_strescape(tracked->tunnel->name, NULL);
        g_message("tunnel \"%s\": new %s SA from %s to %s, SPI 0x%08x", name,
                  sa->inbound ? "inbound" : "outbound", address_format(&sa->source).text,
                  address_format(&sa->destination).text, sa->spi);
    }
    schedule_audit(ipsec, &prompt);
}

struct ipsec *ipsec_new(const char *vici_path, const char *state_dir, const struct marks *marks)
{
    g_autofree char *ledger_path = g_build_filename(state_dir, "static-sas", NULL);
    struct ipsec *ipsec = g_new0(struct ipsec, 1);
    ipsec->marks = *marks;
    ipsec->charon = charon_new(vici_path, on_charon_arrival, monitor_note_event, ipsec);
    ipsec->histories = histories_new();
    ipsec->ledger = ledger_load(ledger_path);
    return ipsec;
}

void ipsec_free(struct ipsec *ipsec)
{
    if (ipsec == NULL)
        return;
    cancel_audit(ipsec);
    roster_free(ipsec->roster);
    ledger_free(ipsec->ledger);
    histories_free(ipsec->histories);
    g_free(ipsec->repairs.latest);
    charon_free(ipsec->charon);
    xfrm_close(ipsec->xfrm);
    g_free(ipsec);
}

/* charon removes a tunnel's SAs only if it runs, and only once the peer has agreed. */
static void sweep_negotiated_sas(const struct roster *roster, const struct snapshot *kernel)
{
    for (unsigned i = 0; i < kernel->sas->len; i++) {
        const struct kernel_sa *sa = &g_array_index(kernel->sas, struct kernel_sa, i);
        bool wanted = sa->larval ? roster_find(roster, sa->tunnel) != NULL
                                 : roster_negotiates(roster, sa->tunnel);
        if (!wanted && !kernel_sa_is_static(sa))
            xfrm_delete_sa(kernel->xfrm, sa);
    }
}

static void report_no_kernel(const struct roster *roster, const GError *error)
{
    for (unsigned i = 0; i < roster->tracked->len; i++) {
        struct tracked *tracked = roster->tracked->pdata[i];
        if (tracked->tunnel->kind == TUNNEL_STATIC)
            tracked_refuse(tracked, error);
        else
            tracked_report(tracked, "%s", error->message);
    }
}

/* Gives true if more work is waiting. */
static bool audit(struct ipsec *ipsec, struct roster *roster)
{
    roster_forget_findings(roster);

    g_autoptr(GError) error = NULL;
    if (ipsec->xfrm == NULL)
        ipsec->xfrm = xfrm_open(on_kernel_event, ipsec, &error);
    g_autoptr(GArray) sas = ipsec->xfrm != NULL ? xfrm_dump_sas(ipsec->xfrm, &error) : NULL;
    g_autoptr(GArray) policies = sas != NULL ? xfrm_dump_policies(ipsec->xfrm, &error) : NULL;
    if (policies == NULL) {
        report_no_kernel(roster, error);
        return false;
    }
    struct snapshot kernel = {ipsec->xfrm, sas, policies};

    roster_count_sas(roster, sas);
    static_sas_sync(roster, &kernel, ipsec->ledger);
    policies_install(roster, &kernel);
    bool more = charon_sync(ipsec->charon, roster, &kernel);
    if (!roster->staging) {
        policies_sweep(roster, &kernel);
        sweep_negotiated_sas(roster, &kernel);
    }
    return more;
}

static void log_new_problems(const struct roster *roster)
{
    for (unsigned i = 0; i < roster->tracked->len; i++) {
        struct tracked *tracked = roster->tracked->pdata[i];
        const char *problem = tracked->found.problem;
        if (g_strcmp0(problem, tracked->logged) == 0)
            continue;
        g_autofree char *name = g_strescape(tracked->tunnel->name, NULL);
        if (problem != NULL)
            g_warning("tunnel \"%s\" is down: %s", name, problem);
        g_free(tracked->logged);
        tracked->logged = g_strdup(problem);
    }
}

static void audit_settled(struct ipsec *ipsec)
{
    cancel_audit(ipsec);
    int64_t start = g_get_monotonic_time();
    bool more = audit(ipsec, ipsec->roster);
    monitor_note_audit(ipsec);
    ipsec->cost_ms = (g_get_monotonic_time() - start) / 1000;
    log_new_problems(ipsec->roster);
    if (more || ipsec->roster->tracked->len > 0)
        schedule_audit(ipsec, more ? &prompt : &routine);
}

static struct tracked *settled_like(const struct ipsec *ipsec, const struct tunnel *tunnel)
{
    struct tracked *tracked =
        ipsec->roster != NULL ? roster_find(ipsec->roster, tunnel->number) : NULL;
    return tracked != NULL && tunnel_equal(tracked->tunnel, tunnel) ? tracked : NULL;
}

static bool all_settled(const struct ipsec *ipsec, const GPtrArray *tunnels)
{
    for (unsigned i = 0; i < tunnels->len; i++) {
        if (settled_like(ipsec, tunnels->pdata[i]) == NULL)
            return false;
    }
    return true;
}

bool ipsec_stage(struct ipsec *ipsec, GPtrArray *tunnels, GError **error)
{
    if (all_settled(ipsec, tunnels))
        return true;
    struct roster *roster = roster_new(tunnels, &ipsec->marks);
    roster->staging = ipsec->staged = true;
    audit(ipsec, roster);

    bool staged = true;
    for (unsigned i = 0; staged && i < roster->tracked->len; i++) {
        const struct tracked *tracked = roster->tracked->pdata[i];
        if (tracked->found.refused && settled_like(ipsec, tracked->tunnel) == NULL)
            staged =
                fail(error, "tunnel \"%s\": %s", tracked->tunnel->name, tracked->found.problem);
    }
    roster_free(roster);
    return staged;
}

void ipsec_settle(struct ipsec *ipsec, GPtrArray *tunnels)
{
    if (ipsec->roster != NULL && !ipsec->staged && ipsec->roster->tunnels->len == tunnels->len &&
        all_settled(ipsec, tunnels))
        return;

    struct roster *roster = roster_new(tunnels, &ipsec->marks);
    for (unsigned i = 0; i < roster->tracked->len; i++) {
        struct tracked *tracked = roster->tracked->pdata[i];
        struct tracked *former = settled_like(ipsec, tracked->tunnel);
        if (former != NULL) {
            tracked->logged = g_steal_pointer(&former->logged);
            tracked->gap = g_steal_pointer(&former->gap);
            tracked->forget_replays = former->forget_replays;
        }
    }
    roster_free(ipsec->roster);
    ipsec->roster = roster;
    ipsec->staged = false;
    audit_settled(ipsec);
}

void ipsec_finish(struct ipsec *ipsec)
{
    int64_t deadline = g_get_monotonic_time() + FINISH_SECONDS * G_TIME_SPAN_SECOND;
    while (audit(ipsec, ipsec->roster) && g_get_monotonic_time() < deadline)
        g_usleep(prompt.min_ms * G_TIME_SPAN_MILLISECOND);
}

bool ipsec_daemon_connected(const struct ipsec *ipsec)
{
    return charon_is_connected(ipsec->charon);
}
