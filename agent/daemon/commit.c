#include "daemon/commit.h"

#include "daemon/bindings.h"
#include "daemon/confirm.h"
#include "ipsec/monitor.h"
#include "mib.h"
#include "setup/keys_file.h"

#include <string.h>

struct order {
    unsigned tunnel;
    enum tunnel_command command;
};

struct commit {
    struct transaction *transaction;
    struct standing standing, former;
    struct confirm_request confirm;
    size_t first_position;    /* of the bindings that go into the transaction */
    size_t relevant_position; /* of a row that the plan depends on */
    size_t release_position;
    bool erases_setup_keys;
    char *erased_keys;
    GArray *orders;    /* struct order: they cannot be undone, so they wait for the end */
    struct plan *plan; /* NULL if the one in force still holds */
    uint64_t commits;  /* the packet filter's, before this SET */
    bool applied;
    gint64 last_heard;
};

void commit_begin(struct agent *agent)
{
    commit_end(agent);
    agent->beyond_undo = false;
    confirm_keep_time(agent); /* a run of SETs must not keep it from expiring */
    agent->commit = g_new(struct commit, 1);
    *agent->commit = (struct commit){
        .transaction = transaction_new(agent->store),
        .standing = ledger_next(&agent->ledger),
        .former = agent->ledger.standing,
        .orders = g_array_new(FALSE, FALSE, sizeof(struct order)),
        .commits = netfilter_commits(agent->enforcer.netfilter),
        .last_heard = g_get_monotonic_time(),
    };
}

void commit_end(struct agent *agent)
{
    struct commit *commit = g_steal_pointer(&agent->commit);
    if (commit == NULL)
        return;
    for (unsigned i = 0; commit->applied && i < commit->orders->len; i++) {
        const struct order *order = &g_array_index(commit->orders, struct order, i);
        ipsec_command(agent->enforcer.ipsec, order->tunnel, order->command);
    }
    g_array_unref(commit->orders);
    g_free(commit->erased_keys);
    g_clear_pointer(&commit->plan, plan_free);
    transaction_free(commit->transaction);
    g_free(commit);
}

void commit_end_if_forsaken(struct agent *agent, int seconds)
{
    if (agent->commit == NULL ||
        g_get_monotonic_time() - agent->commit->last_heard <= seconds * G_TIME_SPAN_SECOND)
        return;
    agent->beyond_undo = agent->commit->applied;
    commit_end(agent);
}

static bool check_open(const struct agent *agent, struct fault *fault)
{
    return agent->commit || refuse_as(fault, REFUSAL_COMMIT_FAILED, NULL, NULL,
                                      "snmpd left the SET waiting too long. Send it again.");
}

static bool put_order(struct agent *agent, struct order order, struct fault *fault)
{
    struct ipsec *ipsec = agent->enforcer.ipsec;
    if (!ipsec_has_tunnel(ipsec, order.tunnel))
        return refuse_as(fault, REFUSAL_NO_CREATION, NULL, &palisadeTunnelCommand,
                         "no tunnel has the index %u. Look it up in palisadeTunnelAction.",
                         order.tunnel);
    const char *objection = ipsec_objection(ipsec, order.tunnel, order.command);
    if (objection != NULL)
        return refuse(fault, NULL, &palisadeTunnelCommand, "%s", objection);
    g_array_append_val(agent->commit->orders, order);
    return true;
}

bool commit_put(struct agent *agent, const struct column *column, const struct key *key,
                struct value value, size_t position, struct fault *fault)
{
    struct commit *commit = agent->commit;
    if (!check_value(agent->store, column, key, value, fault))
        return false;

    if (column == &palisadeTunnelCommand)
        return put_order(agent, (struct order){key->ids[0], (enum tunnel_command)value.number},
                         fault);
    if (column == &palisadeChangeSerial)
        return value.number == commit->former.stamp.serial ||
               refuse(fault, NULL, column,
                      "is %u now, so this SET is a repeat or another came first. Read again.",
                      commit->former.stamp.serial);
    if (column == &palisadeChangeTag) {
        commit->standing.stamp.tag_size = (uint32_t)value.size;
        memcpy(commit->standing.stamp.tag, value.data, value.size);
    } else if (column == &palisadeRelease) {
        commit->release_position = value.number == palisadeRelease_release ? position : 0;
    } else if (column == &palisadeSetupKeys) {
        commit->erases_setup_keys = value.number == palisadeSetupKeys_absent;
        return commit->erases_setup_keys || setup_keys_present(agent->options->snmpd_state) ||
               refuse(fault, NULL, column, "only palisade-agent setup can write keys. Run it.");
    } else if (column == &palisadeConfirmTimeout) {
        commit->confirm.seconds = (uint32_t)value.number;
        commit->confirm.seconds_position = value.number == 0 ? 0 : position;
    } else if (column == &palisadeConfirm) {
        commit->confirm.verdict = value.number;
        commit->confirm.verdict_position = value.number == palisadeConfirm_idle ? 0 : position;
    } else {
        commit->first_position = commit->first_position ? commit->first_position : position;
        transaction_put(commit->transaction, column, key, value, position);
    }
    return true;
}

static bool binds(const struct transaction *transaction)
{
    const GPtrArray *changes = transaction_changes(transaction);
    for (size_t i = 0; i < changes->len; i++) {
        const struct change *change = changes->pdata[i];
        if (change->table == &mib_scalars && (change->values[palisadeIngressState.slot].present ||
                                              change->values[palisadeEgressState.slot].present))
            return true;
    }
    return false;
}

static bool complete(struct agent *agent, struct fault *fault)
{
    struct commit *commit = agent->commit;
    if (!bindings_complete(commit->transaction, fault))
        return false;
    if (commit->release_position == 0)
        return true;
    if (binds(commit->transaction))
        return refuse(fault, NULL, &palisadeRelease,
                      "one SET cannot both release and bind. Send two.");
    bindings_release(commit->transaction);
    defences_release(commit->transaction);
    return true;
}

/* The first change that the plan in force depends on, or NULL. */
static const struct change *relevant_change(const struct agent *agent)
{
    const GPtrArray *changes = transaction_changes(agent->commit->transaction);
    for (size_t i = 0; i < changes->len; i++) {
        const struct change *change = changes->pdata[i];
        const struct row *row = change->after ? change->after : change->before;
        if (row && read_set_covers(agent->enforcer.plan->reads, row))
            return change;
    }
    return NULL;
}

static gboolean is_same_fault(const void *a, const void *b)
{
    const struct fault *x = a;
    const struct fault *y = b;
    return x->table == y->table && strcmp(x->reason, y->reason) == 0 &&
           instance_compare(&(struct instance){x->key.ids, x->key.length},
                            &(struct instance){y->key.ids, y->key.length}) == 0;
}

static bool make_plan(struct agent *agent, struct fault *fault)
{
    struct commit *commit = agent->commit;
    const struct change *change = relevant_change(agent);
    if (change == NULL)
        return true;
    commit->relevant_position = transaction_blame(
        commit->transaction, &(struct fault){.table = change->table, .key = change->key});

    g_autoptr(GError) error = NULL;
    commit->plan = enforcer_plan(&agent->enforcer, &error);
    if (commit->plan == NULL)
        return refuse_as(fault, REFUSAL_RESOURCE_UNAVAILABLE, NULL, NULL, "%s", error->message);

    /* A fault that was there before is not this SET's, and must not stand in its way. */
    for (size_t i = 0; i < commit->plan->faults->len; i++) {
        *fault = *(const struct fault *)commit->plan->faults->pdata[i];
        if (!g_ptr_array_find_with_equal_func(agent->enforcer.plan->faults, fault, is_same_fault,
                                              NULL))
            return false;
    }
    return true;
}

/* The checkpoint's rows were accepted once, so no fault of theirs stands in the way. */
static bool plan_way_back(struct agent *agent, struct fault *fault)
{
    struct commit *commit = agent->commit;
    g_autoptr(GError) error = NULL;
    if (!ledger_recall(&agent->ledger, agent->store, commit->transaction, &error))
        return refuse_as(fault, REFUSAL_RESOURCE_UNAVAILABLE, NULL, &palisadeConfirm, "%s",
                         error->message);
    transaction_apply(commit->transaction);
    agent->host_changes |= HOST_INTERFACES; /* an ifIndex may have changed since the checkpoint */
    return make_plan(agent, fault) || commit->plan != NULL;
}

static bool plan_changes(struct agent *agent, struct fault *fault)
{
    return complete(agent, fault) && transaction_prepare(agent->commit->transaction, fault) &&
           make_plan(agent, fault);
}

bool commit_check(struct agent *agent, struct fault *fault)
{
    struct commit *commit = agent->commit;
    if (!check_open(agent, fault) ||
        !confirm_check(agent, &commit->confirm, commit->first_position || commit->release_position,
                       fault))
        return false;
    bool planned = confirm_reverts(agent, &commit->confirm) ? plan_way_back(agent, fault)
                                                            : plan_changes(agent, fault);
    transaction_revert(commit->transaction);
    commit->last_heard = g_get_monotonic_time();
    return planned;
}

size_t commit_blame(const struct agent *agent, const struct fault *fault)
{
    const struct commit *commit = agent->commit;
    if (commit == NULL)
        return 1;
    size_t candidates[] = {
        fault->column == &palisadeRelease ? commit->release_position : 0,
        fault->column == &palisadeConfirm ? commit->confirm.verdict_position : 0,
        transaction_blame(commit->transaction, fault),
        commit->relevant_position,
        commit->first_position,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++)
        if (candidates[i] != 0)
            return candidates[i];
    return 1;
}

bool commit_apply(struct agent *agent, struct fault *fault)
{
    struct commit *commit = agent->commit;
    if (!check_open(agent, fault))
        return false;

    g_autoptr(GError) error = NULL;
    if (commit->erases_setup_keys &&
        !setup_keys_erase(agent->options->snmpd_state, &commit->erased_keys, &error))
        return refuse_as(fault, REFUSAL_COMMIT_FAILED, NULL, NULL, "%s", error->message);

    /* Should the agent die before the disk has the change, it starts with the former rows and
     * returns the kernel to them; the manager has had no answer. */
    g_autoptr(GBytes) numbering = commit->plan ? numbering_save(commit->plan->numbering) : NULL;
    transaction_apply(commit->transaction);
    if (commit->plan)
        enforcer_expect(&agent->enforcer, commit->transaction);
    bool switched =
        defences_switch(agent->enforcer.defences, &error) &&
        (commit->plan == NULL || enforcer_switch(&agent->enforcer, commit->plan, &error));
    commit->standing.countdown = confirm_outcome(agent, &commit->confirm);
    if (!switched || !ledger_record(&agent->ledger, commit->transaction, false, &commit->standing,
                                    numbering, &error)) {
        transaction_revert(commit->transaction);
        defences_restore(agent->enforcer.defences);
        if (commit->plan)
            enforcer_restore(&agent->enforcer);
        return refuse_as(fault, REFUSAL_COMMIT_FAILED, NULL, NULL, "%s", error->message);
    }

    if (commit->plan)
        enforcer_settle(&agent->enforcer, g_steal_pointer(&commit->plan));
    enforcer_forget_rules(&agent->enforcer, commit->transaction);
    commit->applied = true;
    commit->last_heard = g_get_monotonic_time();
    return true;
}

/* Once the rows are as they were. Fails if the SET changed snmpd's keys or the kernel, and that
 * could not be put back. */
static bool finish_undo(const struct agent *agent, struct fault *fault)
{
    const char *keys = agent->commit->erased_keys;
    g_autoptr(GError) error = NULL;
    if (keys && !setup_keys_restore(agent->options->snmpd_state, keys, &error))
        return refuse_as(fault, REFUSAL_UNDO_FAILED, NULL, NULL, "%s", error->message);

    const struct enforcer *enforcer = &agent->enforcer;
    return enforcer->failure == NULL ||
           netfilter_commits(enforcer->netfilter) == agent->commit->commits ||
           refuse_as(fault, REFUSAL_UNDO_FAILED, NULL, NULL, "%s", enforcer->failure);
}

bool commit_undo(struct agent *agent, struct fault *fault)
{
    struct commit *commit = agent->commit;
    if (commit == NULL)
        return !agent->beyond_undo ||
               refuse_as(fault, REFUSAL_UNDO_FAILED, NULL, NULL,
                         "snmpd took the SET back too late, so it stays in force. Read the rows "
                         "again.");
    if (!commit->applied)
        return finish_undo(agent, fault);
    commit->applied = false;
    transaction_revert(commit->transaction);
    enforcer_restore(&agent->enforcer);

    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) numbering = numbering_save(agent->enforcer.plan->numbering);
    if (ledger_record(&agent->ledger, commit->transaction, true, &commit->former, numbering,
                      &error))
        return finish_undo(agent, fault);
    transaction_apply(commit->transaction); /* stay with what the disk holds */
    enforcer_restore(&agent->enforcer);
    return refuse_as(fault, REFUSAL_UNDO_FAILED, NULL, NULL, "%s", error->message);
}
