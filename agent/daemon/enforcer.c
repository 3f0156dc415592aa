#include "daemon/enforcer.h"

#include "mib.h"
#include "plan/workshop.h"

enum { STANDARD_SNMP_PORT = 161 };

void enforcer_init(struct enforcer *enforcer, const struct options *options, struct store *store,
                   GBytes *saved_numbering)
{
    *enforcer = (struct enforcer){
        .options = options,
        .store = store,
        .netfilter = netfilter_new(options->backend, &options->marks),
        .workshop = workshop_new(),
        .ipsec = ipsec_new(options->vici, options->state_dir, &options->marks),
        .defences = defences_new(store),
        .tunnels_up = g_hash_table_new(NULL, NULL),
        .snmp_ports = g_array_copy(options->snmp_ports),
        .saved_numbering = numbering_load(saved_numbering),
    };
    uint16_t standard = STANDARD_SNMP_PORT;
    if (enforcer->snmp_ports->len == 0)
        g_array_append_val(enforcer->snmp_ports, standard);
}

void enforcer_clear(struct enforcer *enforcer)
{
    defences_free(enforcer->defences);
    ipsec_free(enforcer->ipsec);
    workshop_free(enforcer->workshop);
    netfilter_free(enforcer->netfilter);
    g_hash_table_unref(enforcer->tunnels_up);
    g_array_unref(enforcer->snmp_ports);
    numbering_free(enforcer->saved_numbering);
    g_clear_pointer(&enforcer->plan, plan_free);
    g_free(enforcer->failure);
}

static struct plan *make_plan(struct enforcer *enforcer, bool closed, GError **error)
{
    bool predict_routes = netfilter_needs_routes(enforcer->netfilter) &&
                          store_count(enforcer->store, &spdEndpointToGroupTable) > 0;
    struct host *host = host_read(predict_routes, error);
    if (host == NULL)
        return NULL;
    struct plan *plan = plan_make(&(struct plan_inputs){
        .store = enforcer->store,
        .findings = defences_findings(enforcer->defences),
        .workshop = enforcer->workshop,
        .closed = closed,
        .host = host,
        .predict_routes = predict_routes,
        .now = g_get_real_time() / G_USEC_PER_SEC,
        .numbering = enforcer->plan ? enforcer->plan->numbering : enforcer->saved_numbering,
        .max_tunnel = enforcer->options->marks.max_tunnel,
        .tunnels_up = enforcer->tunnels_up,
        .managers = enforcer->options->managers,
        .snmp_ports = enforcer->snmp_ports,
        .hairpins = enforcer->options->hairpins,
    });
    host_free(host);
    return plan;
}

struct plan *enforcer_plan(struct enforcer *enforcer, GError **error)
{
    return make_plan(enforcer, false, error);
}

bool enforcer_switch(struct enforcer *enforcer, const struct plan *plan, GError **error)
{
    return ipsec_stage(enforcer->ipsec, plan->tunnels, error) &&
           netfilter_enforce(enforcer->netfilter, plan, error);
}

void enforcer_settle(struct enforcer *enforcer, struct plan *plan)
{
    plan_shrink(plan);
    ipsec_settle(enforcer->ipsec, plan->tunnels);
    g_clear_pointer(&enforcer->plan, plan_free);
    enforcer->plan = plan;
    g_clear_pointer(&enforcer->failure, g_free);
}

void enforcer_restore(struct enforcer *enforcer)
{
    /* The packet filter comes first here: it fails closed without the SAs, and must not wait for
     * them. ipsec_settle() adds what is missing. */
    g_autoptr(GError) error = NULL;
    g_autofree char *former = g_steal_pointer(&enforcer->failure);
    struct plan *plan = enforcer_plan(enforcer, &error);
    if (plan) {
        netfilter_enforce(enforcer->netfilter, plan, &error);
        enforcer_settle(enforcer, plan);
    }
    defences_restore(enforcer->defences);
    if (error == NULL)
        return;
    enforcer->failure = g_strdup(error->message);
    if (g_strcmp0(former, error->message) != 0)
        g_warning("the stored policy is not in force: %s", error->message);
}

void enforcer_force(struct enforcer *enforcer)
{
    netfilter_fold_next(enforcer->netfilter); /* any rule may be gone */
    struct plan *plan = enforcer_plan(enforcer, NULL);
    if (plan && enforcer_switch(enforcer, plan, NULL)) {
        enforcer_settle(enforcer, plan);
        defences_restore(enforcer->defences);
        return;
    }
    g_clear_pointer(&plan, plan_free);
    enforcer_restore(enforcer);
}

static bool destroys_rule(const struct change *change)
{
    return change->table == &spdRuleDefinitionTable && change->before && !change->after;
}

void enforcer_expect(struct enforcer *enforcer, const struct transaction *transaction)
{
    const GPtrArray *changes = transaction_changes(transaction);
    for (size_t i = 0; i < changes->len; i++)
        if (destroys_rule(changes->pdata[i]))
            netfilter_fold_next(enforcer->netfilter);
}

void enforcer_forget_rules(struct enforcer *enforcer, const struct transaction *transaction)
{
    const GPtrArray *changes = transaction_changes(transaction);
    for (size_t i = 0; i < changes->len; i++) {
        const struct change *change = changes->pdata[i];
        if (destroys_rule(change))
            netfilter_forget_counter(enforcer->netfilter,
                                     row_index_name(change->before, &spdRuleDefName).text);
    }
}

static void change_backend(struct enforcer *enforcer)
{
    bool was_iptables = netfilter_backend(enforcer->netfilter) == BACKEND_IPTABLES;
    netfilter_free(enforcer->netfilter);
    enforcer->netfilter = netfilter_new(was_iptables ? BACKEND_NFTABLES : BACKEND_IPTABLES,
                                        &enforcer->options->marks);
}

void enforcer_start(struct enforcer *enforcer)
{
    enforcer_restore(enforcer);
    if (enforcer->failure && enforcer->options->backend == BACKEND_AUTO) {
        change_backend(enforcer);
        enforcer_restore(enforcer);
        if (enforcer->failure)
            change_backend(enforcer);
    }

    struct plan *closed = enforcer->failure ? make_plan(enforcer, true, NULL) : NULL;
    if (closed && netfilter_enforce(enforcer->netfilter, closed, NULL))
        g_warning("dropping all but the exempt traffic until the policy can be enforced");
    g_clear_pointer(&closed, plan_free);
}
