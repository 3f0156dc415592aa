#include "daemon/recovery.h"

#include "daemon/bindings.h"
#include "plan/catalog.h"

/* Drops whatever was read of the file. */
static void close_store(struct agent *agent)
{
    ledger_close(&agent->ledger);
    store_free(agent->store);
    agent->store = store_new(agent_catalog());
    struct transaction *closing = transaction_new(agent->store);
    bindings_close(closing);
    transaction_prepare(closing, &(struct fault){0});
    transaction_free(closing);
}

static void close_kernel(struct agent *agent)
{
    struct enforcer enforcer;
    close_store(agent);
    enforcer_init(&enforcer, agent->options, agent->store, NULL);
    enforcer_start(&enforcer);
    if (enforcer.failure == NULL)
        g_warning("dropping all but the exempt traffic until the state file can be used");
    enforcer_clear(&enforcer);
}

bool recovery_open(struct agent *agent, GError **error)
{
    const struct options *options = agent->options;
    g_autoptr(GError) trouble = NULL;
    agent->store = store_new(agent_catalog());
    bool opened = ledger_open(&agent->ledger, options->state_dir, agent->store, &trouble);
    bool policy_lost = !opened && trouble->domain == STATE_ERROR;

    if (g_error_matches(trouble, STATE_ERROR, STATE_DAMAGED)) {
        g_clear_error(&trouble);
        close_store(agent);
        opened = ledger_start_over(&agent->ledger, options->state_dir, agent->store, &trouble);
    }
    if (!opened) {
        if (policy_lost && options->once && !options->release)
            close_kernel(agent);
        g_propagate_error(error, g_steal_pointer(&trouble));
        return false;
    }
    g_autofree char *fault = recovery_fault(agent);
    if (fault)
        g_warning("%s", fault);
    return true;
}

char *recovery_fault(const struct agent *agent)
{
    if (agent->ledger.damaged == NULL || !bindings_are_closed(agent->store))
        return NULL;
    return g_strdup_printf("the state file was damaged, and is kept as %s. All but the exempt "
                           "traffic is dropped until the policy is deployed again.",
                           agent->ledger.damaged);
}

void recovery_tidy(struct agent *agent)
{
    if (agent->ledger.damaged && !bindings_are_closed(agent->store) &&
        !countdown_is_running(&agent->ledger.standing.countdown))
        ledger_forget_damage(&agent->ledger);
}
