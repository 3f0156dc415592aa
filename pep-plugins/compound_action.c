/* spdCompoundActionTable and spdSubactionsTable.
 *
 * The kernel gives a packet one verdict, so the steps are run here, when the plan is made. Only a
 * step that protects can fail. What is refused does not depend on the state of any tunnel. */
#include "mib.h"
#include "plan/planner.h"

static const struct action drop = {.verdict = VERDICT_DROP};

/* An IKE action says how to get keys, and has no say in what becomes of the packet. */
static bool only_keys(const struct action *action)
{
    return action->keying != NULL && action->tunnel == NULL;
}

static struct action refuse_step(struct planner *planner, const struct row *step, const char *why)
{
    refuse(planner_fault(planner), step, &spdSubActSubActionName, "%s", why);
    return drop;
}

static void add_notices(struct action *action, const struct action *step)
{
    struct value earlier = action->notices.action;
    if (step->notices.packet.present)
        action->notices = step->notices;
    action->notices.action = step->notices.action.present ? step->notices.action : earlier;
    action->log |= step->log;
}

/* doAll and doUntilFailure. A packet whose tunnel has failed is lost, whether or not the steps
 * after it run, so the two differ only in what they tell their parent. */
static struct action run_all(struct planner *planner, const struct key *name)
{
    struct action result = {.verdict = VERDICT_ACCEPT, .infallible = true};
    const struct action *keys = NULL;
    bool decided = false;
    bool dropped = false;
    store_each (row, planner->store, &spdSubactionsTable, name) {
        const struct action *step =
            planner_step(planner, row, &spdSubActSubActionName, keys ? keys->keying : NULL);
        step = step ? step : &drop;
        add_notices(&result, step);
        result.rejects_ike |= step->rejects_ike;
        result.traffic_class = step->traffic_class ? step->traffic_class : result.traffic_class;
        if (only_keys(step)) {
            keys = step;
            continue;
        }
        decided = true;
        dropped |= step->verdict == VERDICT_DROP;
        if (step->tunnel == NULL)
            continue;
        if (result.tunnel &&
            (result.tunnel != step->tunnel || result.standby_count || step->standby_count))
            return refuse_step(planner, row,
                               "would send one packet through two tunnels. For a backup, use "
                               "doUntilSuccess; for AH with ESP, use one action that has both.");
        result.verdict = VERDICT_PROTECT;
        result.tunnel = step->tunnel;
        result.standby = step->standby;
        result.standby_count = step->standby_count;
        result.infallible &= step->infallible;
    }
    if (!decided)
        return keys ? *keys : drop;
    if (dropped)
        return (struct action){VERDICT_DROP, result.notices.action.present,
                               .notices.action = result.notices.action,
                               .rejects_ike = result.rejects_ike};
    result.keying = keys && result.tunnel ? keys->keying : NULL;
    return result;
}

static void add_tunnel(GPtrArray *tunnels, struct tunnel *tunnel)
{
    if (!g_ptr_array_find(tunnels, tunnel, NULL))
        g_ptr_array_add(tunnels, tunnel);
}

/* No packet asks for a tunnel that is not in use, so only one that is kept up shows its health. */
static void keep_up(void *element, void *data G_GNUC_UNUSED)
{
    struct tunnel *tunnel = element;
    if (tunnel->kind == TUNNEL_NEGOTIATED && tunnel->peer.size != 0) {
        tunnel->child.always_up = true;
        tunnel->child.terms.idle_seconds = 0;
    }
}

/* The first step whose tunnel is up, or else the first of all. The other tunnels stand by. */
static struct action choose(struct planner *planner, const GPtrArray *steps)
{
    g_autoptr(GPtrArray) tunnels = g_ptr_array_new();
    const struct action *chosen = NULL;
    for (size_t i = 0; i < steps->len; i++) {
        const struct action *step = steps->pdata[i];
        for (size_t j = 0; action_tunnel(step, j); j++)
            add_tunnel(tunnels, action_tunnel(step, j));
        if (chosen == NULL && planner_tunnel_is_up(planner, step->tunnel))
            chosen = step;
    }
    if (tunnels->len > 1)
        g_ptr_array_foreach(tunnels, keep_up, NULL);

    struct action result = *(chosen ? chosen : (const struct action *)steps->pdata[0]);
    g_ptr_array_remove(tunnels, result.tunnel);
    result.standby = arena_copy(planner->scratch, tunnels->pdata, tunnels->len * sizeof(void *));
    result.standby_count = tunnels->len;
    return result;
}

static struct action run_until_success(struct planner *planner, const struct key *name)
{
    g_autoptr(GPtrArray) protections = g_ptr_array_new();
    const struct action *step = &drop;
    store_each (row, planner->store, &spdSubactionsTable, name) {
        step = planner_step(planner, row, &spdSubActSubActionName, NULL);
        step = step ? step : &drop;
        if (only_keys(step) && (protections->len || store_next(planner->store, row, name)))
            return refuse_step(planner, row,
                               "an IKE action succeeds without protecting anything. Pair it with "
                               "its IPsec action under doUntilFailure.");
        if (step->verdict == VERDICT_ACCEPT && protections->len != 0)
            return refuse_step(planner, row,
                               "would send in clear whenever the tunnel is down. Remove it, or "
                               "make it a drop.");
        if (step->tunnel)
            g_ptr_array_add(protections, (void *)step);
        if (step->tunnel == NULL || step->infallible)
            break;
    }
    if (protections->len == 0)
        return *step;
    struct action result = choose(planner, protections);
    result.infallible = step->tunnel == NULL || step->infallible;
    return result;
}

static struct action lower(struct planner *planner, const struct row *row)
{
    struct key name;
    row_key(row, &name);
    int64_t strategy = row_number(row, &spdCompActExecutionStrategy);
    if (strategy == spdCompActExecutionStrategy_doUntilSuccess)
        return run_until_success(planner, &name);
    struct action action = run_all(planner, &name);
    action.infallible |= strategy == spdCompActExecutionStrategy_doAll;
    return action;
}

static const struct table_rules compound_rules = {
    .table = &spdCompoundActionTable,
    .parts = &spdSubactionsTable,
};

static const struct table_rules subaction_rules = {
    .table = &spdSubactionsTable,
    .links = (const struct link[]){{&spdSubActSubActionName, .pointer = POINTER_ACTION}, {0}},
};

const struct plugin compound_action_plugin = {
    .table = &spdCompoundActionTable,
    .rules = (const struct table_rules *const[]){&compound_rules, &subaction_rules, NULL},
    .compound = lower,
};
