/* The limit on rows, which SNMP would take minutes to reach. */

#include "mib.h"
#include "plan/catalog.h"
#include "store/transaction.h"
#include "unit.h"

#include <string.h>

static const struct table *const table = &diffServMultiFieldClfrTable;

static bool set_status(struct store *store, uint32_t id, enum row_status status,
                       struct fault *fault)
{
    struct key key = {1, {id}};
    struct transaction *transaction = transaction_new(store);
    transaction_put(transaction, &diffServMultiFieldClfrAddrType, &key, value_number(INET_IPV4), 1);
    transaction_put(transaction, table->status, &key, value_number(status), 2);
    bool done = transaction_prepare(transaction, fault);
    transaction_free(transaction);
    return done;
}

TEST(a_full_table_takes_no_row_until_one_goes)
{
    struct store *store = store_new(agent_catalog());
    struct fault fault = {0};
    g_autofree struct value *values = g_new0(struct value, table->column_count);
    values[table->status->slot] = value_number(ROW_NOT_READY);
    for (struct key key = {1, {1}}; key.ids[0] < MAX_ROWS_PER_TABLE; key.ids[0]++)
        store_swap(store, table, &key, row_new(table, &key, values));
    assert_true(set_status(store, MAX_ROWS_PER_TABLE, ROW_CREATE_AND_GO, &fault));

    assert_false(set_status(store, MAX_ROWS_PER_TABLE + 1, ROW_CREATE_AND_GO, &fault));
    assert_false(set_status(store, MAX_ROWS_PER_TABLE + 1, ROW_CREATE_AND_WAIT, &fault));
    assert_non_null(strstr(fault.reason, "at most 1000000 rows"));
    assert_int_equal(store_count(store, table), MAX_ROWS_PER_TABLE);

    assert_true(set_status(store, 1, ROW_DESTROY, &fault));
    assert_true(set_status(store, MAX_ROWS_PER_TABLE + 1, ROW_CREATE_AND_GO, &fault));
    store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_full_table_takes_no_row_until_one_goes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
