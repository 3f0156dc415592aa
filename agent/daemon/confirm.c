#include "daemon/confirm.h"

#include "mib.h"

static const struct countdown *countdown_of(const struct agent *agent)
{
    return &agent->ledger.standing.countdown;
}

static bool check_verdict(uint32_t state, int64_t verdict, struct fault *fault)
{
    bool went_back =
        state == palisadeConfirmState_reverted || state == palisadeConfirmState_expired;
    if (verdict == palisadeConfirm_confirm && went_back)
        return refuse(fault, NULL, &palisadeConfirm,
                      "it is too late: the gateway has gone back to its last confirmed policy. "
                      "Make the change again.");
    if (verdict == palisadeConfirm_revert && !went_back && state != palisadeConfirmState_pending)
        return refuse(fault, NULL, &palisadeConfirm,
                      "no change waits to be confirmed. Set palisadeConfirmTimeout with a change "
                      "that you may want to revert.");
    return true;
}

bool confirm_check(const struct agent *agent, const struct confirm_request *request,
                   bool changes_rows, struct fault *fault)
{
    if (agent->expiry)
        return refuse_as(fault, REFUSAL_RESOURCE_UNAVAILABLE, NULL, NULL,
                         "the confirm timer has expired, and the state file cannot be written. "
                         "Check the disk.");
    if (request->verdict_position == 0)
        return true;
    if (request->seconds_position != 0)
        return refuse(fault, NULL, &palisadeConfirm,
                      "one SET cannot both stop and start the timer. Send two.");
    if (request->verdict == palisadeConfirm_revert && changes_rows)
        return refuse(fault, NULL, &palisadeConfirm,
                      "one SET cannot both revert and change rows. Send two.");
    return check_verdict(countdown_of(agent)->state, request->verdict, fault);
}

bool confirm_reverts(const struct agent *agent, const struct confirm_request *request)
{
    return request->verdict == palisadeConfirm_revert && countdown_is_running(countdown_of(agent));
}

struct countdown confirm_outcome(const struct agent *agent, const struct confirm_request *request)
{
    if (request->seconds_position != 0)
        return countdown_start(request->seconds);
    if (request->verdict_position == 0 || !countdown_is_running(countdown_of(agent)))
        return *countdown_of(agent);
    return (struct countdown){.state = request->verdict == palisadeConfirm_confirm
                                           ? palisadeConfirmState_confirmed
                                           : palisadeConfirmState_reverted};
}

bool confirm_expire(struct agent *agent)
{
    if (agent->expiry || !countdown_is_over(countdown_of(agent)))
        return false;
    g_autoptr(GError) error = NULL;
    struct transaction *way_back = transaction_new(agent->store);
    if (!ledger_recall(&agent->ledger, agent->store, way_back, &error)) {
        g_warning("cannot go back to the last confirmed policy: %s", error->message);
        transaction_free(way_back);
        return false;
    }
    g_warning("a change was not confirmed in time; going back to the last confirmed policy");
    transaction_apply(way_back);
    agent->expiry = way_back;
    return true;
}

void confirm_record_expiry(struct agent *agent)
{
    if (agent->expiry == NULL)
        return;
    struct standing standing = ledger_next(&agent->ledger);
    standing.countdown = (struct countdown){.state = palisadeConfirmState_expired};
    g_autoptr(GBytes) numbering = numbering_save(agent->enforcer.plan->numbering);
    if (!ledger_record(&agent->ledger, agent->expiry, false, &standing, numbering, NULL))
        return;
    enforcer_forget_rules(&agent->enforcer, agent->expiry);
    g_clear_pointer(&agent->expiry, transaction_free);
    agent->host_changes |= HOST_INTERFACES; /* an ifIndex may have changed since the checkpoint */
}

void confirm_keep_time(struct agent *agent)
{
    if (confirm_expire(agent))
        enforcer_force(&agent->enforcer);
    confirm_record_expiry(agent);
}
