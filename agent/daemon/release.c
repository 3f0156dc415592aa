#include "daemon/release.h"

#include "base/error.h"
#include "daemon/commit.h"
#include "mib.h"

static bool put_scalar(struct agent *agent, const struct column *column, int64_t number,
                       size_t position, struct fault *fault)
{
    return commit_put(agent, column, &(struct key){1, {0}}, value_number(number), position, fault);
}

bool agent_release(struct agent *agent, GError **error)
{
    struct fault fault = {0};
    commit_begin(agent);
    bool released = put_scalar(agent, &palisadeRelease, palisadeRelease_release, 1, &fault) &&
                    (!countdown_is_running(&agent->ledger.standing.countdown) ||
                     put_scalar(agent, &palisadeConfirm, palisadeConfirm_confirm, 2, &fault)) &&
                    commit_check(agent, &fault) && commit_apply(agent, &fault);
    commit_end(agent);
    if (!released)
        return fail(error, "cannot release the gateway: %s", fault.reason);
    ipsec_finish(agent->enforcer.ipsec);
    return true;
}
