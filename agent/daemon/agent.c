#include "daemon/agent.h"

#include "base/error.h"
#include "daemon/bindings.h"
#include "daemon/commit.h"
#include "daemon/confirm.h"
#include "daemon/packet_watch.h"
#include "daemon/recovery.h"
#include "daemon/tunnel_watch.h"
#include "mib.h"

#include <string.h>

enum {
    TICK_MS = 500,
    /* How long snmpd may leave a SET open; and how long, if a repair or a revert waits for it. */
    PATIENCE_SECONDS = 30,
    URGENT_PATIENCE_SECONDS = 2,
    REST_FACTOR = 10, /* after a plan for new findings, in times its duration */
};

static void follow_interfaces(struct agent *agent)
{
    if (agent->expiry || store_count(agent->store, &spdEndpointToGroupTable) == 0)
        return;
    g_autoptr(GError) error = NULL;
    struct host *host = host_read(false, &error);
    struct transaction *moves = transaction_new(agent->store);
    if (host)
        bindings_follow(moves, agent->store, host);
    transaction_apply(moves);
    if (transaction_changes(moves)->len != 0 &&
        !ledger_record(&agent->ledger, moves, false, &agent->ledger.standing, NULL, &error))
        transaction_revert(moves);
    if (error)
        g_warning("cannot renumber the per-interface bindings: %s", error->message);
    transaction_free(moves);
    host_free(host);
}

static void keep_up(struct agent *agent)
{
    struct enforcer *enforcer = &agent->enforcer;
    if (agent->commit)
        return;
    if (agent->host_changes & HOST_INTERFACES)
        follow_interfaces(agent);
    if (plan_has_expired(enforcer->plan, g_get_real_time() / G_USEC_PER_SEC))
        agent->stale = true;
    if (agent->stale || enforcer->failure || (agent->host_changes & enforcer->plan->host_facts))
        enforcer_restore(enforcer);
    agent->host_changes = 0;
    agent->stale = false;
}

static void repair(struct agent *agent)
{
    struct netfilter *netfilter = agent->enforcer.netfilter;
    if (!netfilter_disturbed(netfilter))
        return;
    commit_end_if_forsaken(agent, URGENT_PATIENCE_SECONDS);
    if (agent->commit)
        return;
    uint64_t commits = netfilter_commits(netfilter);
    enforcer_restore(&agent->enforcer);
    if (netfilter_commits(netfilter) != commits && agent->enforcer.failure == NULL) {
        agent->repairs++;
        g_warning(
            "another program removed or displaced the agent's netfilter rules; restored them");
    }
}

static void keep_time(struct agent *agent)
{
    if (countdown_is_over(&agent->ledger.standing.countdown))
        commit_end_if_forsaken(agent, URGENT_PATIENCE_SECONDS);
    if (agent->commit)
        return;
    confirm_keep_time(agent);
    ledger_tidy(&agent->ledger);
    recovery_tidy(agent);
}

static void tend_defences(struct agent *agent)
{
    struct enforcer *enforcer = &agent->enforcer;
    defences_restore(enforcer->defences);
    if (defences_watch(enforcer->defences, &agent->notifier) && enforcer->plan->read_findings)
        agent->new_findings = true;
}

/* Any outsider can change the findings, so planning for them gets only a share of the time. */
static void follow_findings(struct agent *agent)
{
    gint64 start = g_get_monotonic_time();
    if (agent->commit || !agent->new_findings || start < agent->rest_until)
        return;
    agent->new_findings = false;
    agent->stale = true;
    keep_up(agent);
    gint64 end = g_get_monotonic_time();
    agent->rest_until = end + REST_FACTOR * (end - start);
}

static gboolean on_tick(void *data)
{
    struct agent *agent = data;
    commit_end_if_forsaken(agent, PATIENCE_SECONDS);
    keep_time(agent);
    if (agent->commit == NULL)
        tend_defences(agent);
    repair(agent);
    if (agent->commit == NULL) /* its plan may watch tunnels that the present one does not */
        agent->stale |= tunnel_watch_poll(agent->tunnel_watch);
    if (agent->commit == NULL && netfilter_wants_folding(agent->enforcer.netfilter)) {
        netfilter_fold_next(agent->enforcer.netfilter);
        agent->stale = true;
    }
    follow_findings(agent);
    keep_up(agent);
    return G_SOURCE_CONTINUE;
}

static void on_host_change(unsigned changes, void *data)
{
    struct agent *agent = data;
    agent->host_changes |= changes;
    keep_up(agent);
}

void agent_learn_snmp_ports(struct agent *agent, const GArray *ports)
{
    GArray *known = agent->enforcer.snmp_ports;
    if (agent->options->snmp_ports->len != 0 || ports->len == 0 ||
        (ports->len == known->len &&
         memcmp(ports->data, known->data, ports->len * sizeof(uint16_t)) == 0))
        return;
    g_array_append_vals(g_array_set_size(known, 0), ports->data, ports->len);
    agent->stale = true;
    keep_up(agent);
}

static bool start_enforcing(struct agent *agent, GError **error)
{
    g_autoptr(GBytes) numbering = ledger_numbering(&agent->ledger);
    enforcer_init(&agent->enforcer, agent->options, agent->store, numbering);

    /* Watching starts first, so that no change falls between it and the plan. */
    agent->host_watch = host_watch_new(on_host_change, agent, error);
    if (agent->host_watch == NULL)
        return false;
    confirm_expire(agent);
    enforcer_start(&agent->enforcer);
    if (agent->enforcer.plan == NULL)
        return fail(error, "%s", agent->enforcer.failure);
    confirm_record_expiry(agent);
    follow_interfaces(agent);
    agent->tunnel_watch = tunnel_watch_new(&agent->enforcer, &agent->notifier);
    if (tunnel_watch_poll(agent->tunnel_watch)) /* a backup was carrying the traffic */
        enforcer_restore(&agent->enforcer);

    g_autoptr(GError) no_log = NULL;
    agent->packet_watch = packet_watch_new(&agent->enforcer, &agent->notifier, &no_log);
    if (no_log)
        g_warning("%s", no_log->message);
    agent->tick = g_timeout_add(TICK_MS, on_tick, agent);
    return true;
}

struct agent *agent_start(const struct options *options, GError **error)
{
    struct agent *agent = g_new0(struct agent, 1);
    agent->options = options;
    notifier_init(&agent->notifier);
    if (recovery_open(agent, error) && start_enforcing(agent, error))
        return agent;
    agent_stop(agent);
    return NULL;
}

void agent_stop(struct agent *agent)
{
    commit_end(agent);
    g_clear_pointer(&agent->expiry, transaction_free);
    g_clear_handle_id(&agent->tick, g_source_remove);
    g_clear_pointer(&agent->packet_watch, packet_watch_free);
    g_clear_pointer(&agent->tunnel_watch, tunnel_watch_free);
    notifier_clear(&agent->notifier);
    g_clear_pointer(&agent->host_watch, host_watch_free);
    if (agent->enforcer.store)
        enforcer_clear(&agent->enforcer);
    ledger_close(&agent->ledger);
    store_free(agent->store);
    g_free(agent->last_error);
    g_free(agent);
}
