/* state.db, damaged in its bytes or in the values that SQLite holds, at the agent's start. */
#include "damage.h"
#include "gateway.h"
#include "mib.h"

#include <sqlite3.h>

static const char *const statements[] = {
    "UPDATE mib_rows SET record = damage(mib_table, record)",
    "UPDATE OR IGNORE mib_rows SET instance = damage(mib_table || '.instance', instance)",
    "UPDATE undo_rows SET record = damage('undo', record) WHERE record IS NOT NULL",
    "UPDATE facts SET value = damage(name, value)",
};

static const char *const scripts[] = {"set/static", "set/certificates", "set/filters"};

static GBytes *intact(size_t which)
{
    static GBytes *files[G_N_ELEMENTS(scripts)];
    if (files[which] == NULL) {
        const char *path = gateway_wipe();
        g_assert_true(gateway_start());
        gateway_load(scripts[which]);
        gateway_stop();
        char *bytes = NULL;
        size_t size = 0;
        g_assert_true(g_file_get_contents(path, &bytes, &size, NULL));
        files[which] = g_bytes_new_take(bytes, size);
    }
    return files[which];
}

static void damage_value(sqlite3_context *call, int count G_GNUC_UNUSED, sqlite3_value **arguments)
{
    const void *blob = sqlite3_value_blob(arguments[1]);
    g_autoptr(GByteArray) bytes = g_byte_array_sized_new(1);
    g_byte_array_append(bytes, blob, (unsigned)sqlite3_value_bytes(arguments[1]));
    damage(sqlite3_user_data(call), (const char *)sqlite3_value_text(arguments[0]), bytes);
    sqlite3_result_blob(call, bytes->data, (int)bytes->len, SQLITE_TRANSIENT);
}

static void write_damaged(GBytes *file, GPtrArray *damages)
{
    const char *path = gateway_wipe();
    g_autoptr(GByteArray) bytes = g_bytes_unref_to_array(g_bytes_ref(file));
    damage(damages, "file", bytes);
    g_assert_true(g_file_set_contents(path, (const char *)bytes->data, bytes->len, NULL));
    g_autofree char *seal =
        g_strconcat(path, "-seal", NULL); /* even empty, it asks for a checksum */
    g_assert_true(g_file_set_contents(seal, "", 0, NULL));

    sqlite3 *db = NULL;
    sqlite3_open(path, &db);
    sqlite3_create_function(db, "damage", 2, SQLITE_UTF8, damages, damage_value, NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(statements); i++)
        sqlite3_exec(db, statements[i], NULL, NULL, NULL);
    sqlite3_close(db);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char revert[] = "wait\npalisadeConfirm.0 3";
    g_autoptr(GPtrArray) damages = lines_of(data, size);
    g_autoptr(GPtrArray) script = lines_of((const uint8_t *)revert, sizeof revert - 1);
    size_t which = 0;
    while (which + 1 < G_N_ELEMENTS(scripts) &&
           !g_ptr_array_find_with_equal_func(damages, scripts[which], g_str_equal, NULL))
        which++;
    write_damaged(intact(which), damages);
    if (!gateway_start())
        return 0;
    gateway_run(script);
    gateway_walk();
    gateway_stop();
    return 0;
}

static void edit(GPtrArray *lines, unsigned at G_GNUC_UNUSED, GRand *rand)
{
    static const char *const others[] = {"undo", "stamp", "countdown", "tunnel-numbers"};
    const struct table *table = NULL;
    while (table == NULL || (table->status == NULL && table != &mib_scalars))
        table = mib_tables[below(rand, MIB_TABLE_COUNT)];
    g_autofree char *instance = g_strconcat(table->name, ".instance", NULL);
    const char *places[] = {"file", instance, ONE_OF(rand, others), table->name, table->name};
    damage_add(lines, rand, ONE_OF(rand, places), 1 << 16);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    return lines_mutate(data, size, room, seed, edit);
}
