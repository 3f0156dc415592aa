/* ipiaAutostartIkeTable: the tunnels to negotiate without waiting for a packet. */
#include "ike_rows.h"

#include "base/hash.h"
#include "store/oid.h"

static const struct table *table_pointed_at(struct value pointer, struct key *key)
{
    const struct column *column = pointer_split(pointer, key);
    const struct table *table = column != NULL ? column->table : NULL;
    bool negotiates = table == &ipiaIpsecActionTable || table == &ipiaIkeActionTable ||
                      table == &spdCompoundActionTable;
    return negotiates && key_is_valid(table, key) ? table : NULL;
}

/* Adds the row of the action to the set, and those of the actions that it is made of. */
static void gather(struct store *store, struct value pointer, GHashTable *actions)
{
    struct key key;
    const struct table *table = table_pointed_at(pointer, &key);
    const struct row *action = table != NULL ? store_first(store, table, &key) : NULL;
    if (action == NULL || !g_hash_table_add(actions, (void *)action) ||
        table != &spdCompoundActionTable)
        return;
    store_each (step, store, &spdSubactionsTable, &key)
        gather(store, row_value(step, &spdSubActSubActionName), actions);
}

/* An address that is left out, or all zeros, fits any tunnel. */
static bool side_holds(const struct tunnel *tunnel, const struct address *end,
                       const GArray *selectors, struct address address)
{
    if (address_equal(&address, &(struct address){.size = address.size}) ||
        address_equal(&address, end))
        return true;
    for (unsigned i = 0; i < selectors->len && !tunnel->transport; i++) {
        const struct prefix *selector = &g_array_index(selectors, struct prefix, i);
        struct prefix own = prefix_make(&address, MIN(selector->length, address.size * 8U));
        if (address_equal(&own.address, &selector->address))
            return true;
    }
    return false;
}

static bool carries(const struct tunnel *tunnel, const struct row *row)
{
    struct address source = row_address(row, &ipiaAutoIkeSourceAddress);
    struct address destination = row_address(row, &ipiaAutoIkeDestAddress);
    bool between_ends = address_equal(&destination, &tunnel->peer) && tunnel->local.size == 0;
    return between_ends ||
           (side_holds(tunnel, &tunnel->local, tunnel->local_selectors, source) &&
            side_holds(tunnel, &tunnel->peer, tunnel->remote_selectors, destination));
}

static void index_under(GHashTable *index, const struct row *action, struct tunnel *tunnel)
{
    GPtrArray *tunnels = g_hash_table_lookup(index, action);
    if (tunnels == NULL)
        g_hash_table_insert(index, (void *)action, tunnels = g_ptr_array_new());
    g_ptr_array_add(tunnels, tunnel);
}

static void apply_row(struct store *store, const struct row *row, GHashTable *index)
{
    g_autoptr(GHashTable) actions = g_hash_table_new(NULL, NULL);
    gather(store, row_value(row, &ipiaAutoIkeAction), actions);

    GHashTableIter each;
    void *action = NULL;
    for (g_hash_table_iter_init(&each, actions); g_hash_table_iter_next(&each, &action, NULL);) {
        const GPtrArray *tunnels = g_hash_table_lookup(index, action);
        for (unsigned i = 0; tunnels != NULL && i < tunnels->len; i++) {
            struct tunnel *tunnel = tunnels->pdata[i];
            uint64_t stamp = hash_number(row_index_number(row, &ipiaAutoIkePriority),
                                         (uint64_t)row_number(row, &ipiaAutoIkeLastChanged));
            if (carries(tunnel, row))
                tunnel->child.autostart += stamp;
        }
    }
}

void autostart_mark(struct store *store, const GPtrArray *tunnels)
{
    if (store_first(store, &ipiaAutostartIkeTable, NULL) == NULL)
        return;
    g_autoptr(GHashTable) index =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    for (unsigned i = 0; i < tunnels->len; i++) {
        struct tunnel *tunnel = tunnels->pdata[i];
        index_under(index, store_named(store, &ipiaIpsecActionTable, tunnel->name), tunnel);
        index_under(index, store_named(store, &ipiaIkeActionTable, tunnel->ike.name), tunnel);
    }
    store_each (row, store, &ipiaAutostartIkeTable, NULL)
        apply_row(store, row, index);
}

/* Unlike RFC 4807's pointers, this one answers a missing row with inconsistentValue. */
static void action_of(const struct row *row, struct target *target)
{
    target->table = table_pointed_at(row_value(row, &ipiaAutoIkeAction), &target->key);
}

static bool check_pointer(const struct row *before G_GNUC_UNUSED, const struct row *row,
                          struct fault *fault)
{
    struct key key;
    struct value pointer = row_value(row, &ipiaAutoIkeAction);
    return !pointer.present || table_pointed_at(pointer, &key) != NULL ||
           refuse(fault, row, &ipiaAutoIkeAction,
                  "points at nothing that IKE can start. Name a row of ipiaIpsecActionTable, "
                  "ipiaIkeActionTable or spdCompoundActionTable.");
}

static bool check_port(const struct column *column, struct value value, struct fault *fault)
{
    bool is_port = column == &ipiaAutoIkeSourcePort || column == &ipiaAutoIkeDestPort;
    return !is_port || value.number != 0 ||
           refuse_as(fault, REFUSAL_WRONG_VALUE, NULL, column,
                     "the MIB forbids 0. Give a port, or leave this out.");
}

static bool check_autostart(struct store *store G_GNUC_UNUSED, const struct row *row,
                            struct fault *fault)
{
    return check_address(row, &ipiaAutoIkeAddressType, &ipiaAutoIkeSourceAddress, true, fault) &&
           check_address(row, &ipiaAutoIkeAddressType, &ipiaAutoIkeDestAddress, true, fault);
}

const struct table_rules autostart_rules = {
    .table = &ipiaAutostartIkeTable,
    .links = (const struct link[]){{&ipiaAutoIkeAction, .resolve = action_of, .strict = true}, {0}},
    .optional =
        (const struct column *const[]){
            &ipiaAutoIkeAddressType,
            &ipiaAutoIkeSourceAddress,
            &ipiaAutoIkeSourcePort,
            &ipiaAutoIkeDestAddress,
            &ipiaAutoIkeDestPort,
            &ipiaAutoIkeProtocol,
            NULL,
        },
    .check_value = check_port,
    .check_edit = check_pointer,
    .check = check_autostart,
};
