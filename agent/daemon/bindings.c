#include "daemon/bindings.h"

#include "mib.h"

static void put_scalar(struct transaction *transaction, const struct column *column,
                       struct value value)
{
    transaction_put(transaction, column, &(struct key){1, {0}}, value, 0);
}

static void manage(struct transaction *transaction, bool ingress)
{
    put_scalar(transaction, ingress ? &palisadeIngressState : &palisadeEgressState,
               value_number(palisadeIngressState_managed));
}

static bool name_interface(struct transaction *transaction, const struct change *change,
                           struct fault *fault)
{
    unsigned index = key_index_number(change->table, &change->key, &spdEndGroupInterface);
    char name[IF_NAMESIZE];
    if (if_indextoname(index, name)) {
        transaction_put(transaction, &palisadeEndpointInterface, &change->key, value_text(name), 0);
        return true;
    }
    refuse_as(fault, REFUSAL_INCONSISTENT_NAME, NULL, &spdEndGroupRowStatus,
              "no interface has the ifIndex %u. Look it up in ifName.", index);
    fault->table = change->table;
    fault->key = change->key;
    return false;
}

static bool complete_endpoint(struct transaction *transaction, const struct change *change,
                              struct fault *fault)
{
    int64_t status = change->values[spdEndGroupRowStatus.slot].number;
    if (status == ROW_ACTIVE || status == ROW_CREATE_AND_GO)
        manage(transaction, key_index_number(change->table, &change->key, &spdEndGroupDirection) ==
                                spdEndGroupDirection_inbound);
    bool creates = status == ROW_CREATE_AND_GO || status == ROW_CREATE_AND_WAIT;
    return !creates || change->before || name_interface(transaction, change, fault);
}

bool bindings_complete(struct transaction *transaction, struct fault *fault)
{
    const GPtrArray *changes = transaction_changes(transaction);
    for (size_t i = 0; i < changes->len; i++) {
        const struct change *change = changes->pdata[i];
        if (change->table == &spdEndpointToGroupTable &&
            !complete_endpoint(transaction, change, fault))
            return false;
        if (change->table != &mib_scalars)
            continue;
        if (change->values[spdIngressPolicyGroupName.slot].size != 0)
            manage(transaction, true);
        if (change->values[spdEgressPolicyGroupName.slot].size != 0)
            manage(transaction, false);
    }
    return true;
}

void bindings_release(struct transaction *transaction)
{
    static const struct column *const scalars[] = {
        &spdIngressPolicyGroupName, &spdEgressPolicyGroupName, &palisadeIngressStateful,
        &palisadeEgressStateful};
    for (size_t i = 0; i < G_N_ELEMENTS(scalars); i++)
        put_scalar(transaction, scalars[i], scalars[i]->initial);
    put_scalar(transaction, &palisadeIngressState, palisadeIngressState.initial);
    put_scalar(transaction, &palisadeEgressState, palisadeEgressState.initial);
    transaction_destroy_all(transaction, &spdEndpointToGroupTable);
}

void bindings_close(struct transaction *transaction)
{
    manage(transaction, true);
    manage(transaction, false);
}

bool bindings_are_closed(struct store *store)
{
    const struct row *scalars = store_scalars(store);
    return row_number(scalars, &palisadeIngressState) == palisadeIngressState_managed &&
           row_value(scalars, &spdIngressPolicyGroupName).size == 0 &&
           row_value(scalars, &spdEgressPolicyGroupName).size == 0 &&
           store_count(store, &spdEndpointToGroupTable) == 0;
}

/* A binding whose interface is gone keeps its ifIndex until another interface takes that. It then
 * waits under one that no interface will have. */
static unsigned present_index(struct store *store, const struct host *host, const struct row *row,
                              unsigned *spare)
{
    const struct interface *interface =
        host_interface_named(host, row_text(row, &palisadeEndpointInterface));
    unsigned index = row_index_number(row, &spdEndGroupInterface);
    if (interface)
        return interface->index;
    if (host_interface_numbered(host, index) == NULL)
        return index;

    struct key key = {2, {row_index_number(row, &spdEndGroupDirection)}};
    do
        key.ids[1] = (*spare)--;
    while (store_get(store, &spdEndpointToGroupTable, &key));
    return key.ids[1];
}

void bindings_follow(struct transaction *transaction, struct store *store, const struct host *host)
{
    unsigned spare = INT32_MAX;
    struct key at = {0};
    for (const struct row *row = NULL; (row = store_after(store, &spdEndpointToGroupTable, &at));) {
        row_key(row, &at);
        struct key key = {2,
                          {row_index_number(row, &spdEndGroupDirection),
                           present_index(store, host, row, &spare)}};
        if (key.ids[1] != row_index_number(row, &spdEndGroupInterface))
            transaction_move(transaction, row, &key);
    }
}
