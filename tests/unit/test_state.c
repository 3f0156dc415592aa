/* The state file, whose format later agents must go on reading. */

#include "mib.h"
#include "plan/catalog.h"
#include "store/record.h"
#include "store/state.h"
#include "unit.h"

#include <glib/gstdio.h>
#include <sqlite3.h>
#include <string.h>

/* spdGroupContentsTable."g".10 = rule "web", active, as format 1 writes it. */
#define MEMBER_INSTANCE "x'01000000670000000a000000'"
#define MEMBER_RECORD "x'5cd2e58e0300000077656253e357c0080000000100000000000000'"

static int make_directory(void **directory)
{
    *directory = g_dir_make_tmp("palisade-XXXXXX", NULL);
    state_close(state_open(*directory, NULL));
    return 0;
}

static int remove_directory(void **directory)
{
    g_autoptr(GDir) files = g_dir_open(*directory, 0, NULL);
    for (const char *name = NULL; (name = g_dir_read_name(files));) {
        g_autofree char *path = g_build_filename(*directory, name, NULL);
        g_remove(path);
    }
    int status = g_rmdir(*directory);
    g_free(*directory);
    return status;
}

static void tamper(const char *directory, const char *sql)
{
    g_autofree char *path = g_build_filename(directory, "state.db", NULL);
    sqlite3 *db = NULL;
    sqlite3_open(path, &db);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
}

static struct store *load(const char *directory, GError **error)
{
    struct store *store = store_new(agent_catalog());
    struct state *state = state_open(directory, error);
    if (state == NULL || !state_load(state, store, error))
        g_clear_pointer(&store, store_free);
    g_clear_pointer(&state, state_close);
    return store;
}

static void assert_refused(const char *directory, const char *words)
{
    g_autoptr(GError) error = NULL;
    assert_null(load(directory, &error));
    assert_non_null(strstr(error->message, words));
}

static void write_format_1(const char *directory)
{
    g_autofree char *path = g_build_filename(directory, "state.db", NULL);
    assert_int_equal(g_remove(path), 0);
    tamper(directory, "CREATE TABLE mib_rows (mib_table TEXT, instance BLOB, record BLOB NOT NULL,"
                      "                       PRIMARY KEY (mib_table, instance)) WITHOUT ROWID;"
                      "CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL);"
                      "PRAGMA user_version = 1;"
                      "INSERT INTO mib_rows VALUES ('spdGroupContentsTable', " MEMBER_INSTANCE
                      ", " MEMBER_RECORD ")");
}

static void a_row_of_format_1_is_read(void **directory)
{
    write_format_1(*directory);
    struct store *store = load(*directory, NULL);
    const struct row *row = store_named(store, &spdGroupContentsTable, "g");
    assert_int_equal(row_index_number(row, &spdGroupContPriority), 10);
    assert_string_equal(row_text(row, &spdGroupContComponentName), "web");
    assert_int_equal(row_number(row, &spdGroupContComponentType), spdGroupContComponentType_rule);
    store_free(store);
}

static void a_file_of_format_1_gains_an_undo_log(void **directory)
{
    write_format_1(*directory);
    struct store *store = load(*directory, NULL);
    const struct row *row = store_named(store, &spdGroupContentsTable, "g");
    struct state *state = state_open(*directory, NULL);
    state_begin(state);
    state_write_row(state, row, NULL);
    state_write_undo(state, row, NULL);
    assert_true(state_commit(state, NULL));
    state_close(state);
    store_free(store);

    store = load(*directory, NULL);
    assert_null(store_named(store, &spdGroupContentsTable, "g"));
    state = state_open(*directory, NULL);
    struct transaction *way_back = transaction_new(store);
    assert_true(state_read_undo(state, store, way_back, NULL));
    transaction_apply(way_back);
    row = store_named(store, &spdGroupContentsTable, "g");
    assert_string_equal(row_text(row, &spdGroupContComponentName), "web");
    transaction_free(way_back);
    state_close(state);
    store_free(store);
}

static void a_damaged_row_is_refused(void **directory)
{
    tamper(*directory, "INSERT INTO mib_rows VALUES ('spdGroupContentsTable', " MEMBER_INSTANCE
                       ", substr(" MEMBER_RECORD ", 1, 10))");
    assert_refused(*directory, "is damaged");
}

static void a_newer_format_is_refused(void **directory)
{
    tamper(*directory, "PRAGMA user_version = 1000");
    assert_refused(*directory, "has format 1000");
}

static void a_second_agent_is_refused(void **directory)
{
    struct state *first = state_open(*directory, NULL);
    assert_refused(*directory, "in use by another agent");
    state_close(first);
}

TEST(no_two_columns_of_a_table_share_a_tag)
{
    for (size_t id = 0; id < MIB_TABLE_COUNT; id++) {
        g_autoptr(GHashTable) tags = g_hash_table_new(NULL, NULL);
        for (size_t i = 0; i < mib_tables[id]->column_count; i++)
            assert_true(
                g_hash_table_add(tags, GUINT_TO_POINTER(record_tag(mib_tables[id]->columns[i]))));
    }
}

#define IN_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, make_directory, remove_directory)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_DIRECTORY(a_row_of_format_1_is_read),
        IN_DIRECTORY(a_file_of_format_1_gains_an_undo_log),
        IN_DIRECTORY(a_damaged_row_is_refused),
        IN_DIRECTORY(a_newer_format_is_refused),
        IN_DIRECTORY(a_second_agent_is_refused),
        cmocka_unit_test(no_two_columns_of_a_table_share_a_tag),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
