#include "store/checksum.h"

#include "base/hash.h"

/* The sum is the XOR of a hash of each entry, so one function both adds and takes away. Entries
 * are never updated, and a REPLACE counts as a DELETE only with that pragma. */
static const char script[] =
    "PRAGMA recursive_triggers = ON;"

    "SELECT count(toggle(mib_table, instance, record)) FROM mib_rows;"
    "CREATE TEMP TRIGGER row_came AFTER INSERT ON mib_rows"
    "  BEGIN SELECT toggle(new.mib_table, new.instance, new.record); END;"
    "CREATE TEMP TRIGGER row_went AFTER DELETE ON mib_rows"
    "  BEGIN SELECT toggle(old.mib_table, old.instance, old.record); END;"

    "SELECT count(toggle('undo', mib_table, instance, record)) FROM undo_rows;"
    "CREATE TEMP TRIGGER undo_came AFTER INSERT ON undo_rows"
    "  BEGIN SELECT toggle('undo', new.mib_table, new.instance, new.record); END;"
    "CREATE TEMP TRIGGER undo_went AFTER DELETE ON undo_rows"
    "  BEGIN SELECT toggle('undo', old.mib_table, old.instance, old.record); END;"

    "SELECT count(toggle(name, value)) FROM facts WHERE name != '" FACT_EDITION "';"
    "CREATE TEMP TRIGGER fact_came AFTER INSERT ON facts WHEN new.name != '" FACT_EDITION "'"
    "  BEGIN SELECT toggle(new.name, new.value); END;"
    "CREATE TEMP TRIGGER fact_went AFTER DELETE ON facts WHEN old.name != '" FACT_EDITION "'"
    "  BEGIN SELECT toggle(old.name, old.value); END;";

static void toggle(sqlite3_context *context, int count, sqlite3_value **columns)
{
    uint64_t hash = 0;
    for (int i = 0; i < count; i++) {
        hash = hash_number(hash, (uint64_t)sqlite3_value_type(columns[i]));
        const void *data = sqlite3_value_blob(columns[i]);
        hash = hash_bytes(hash, data, (size_t)sqlite3_value_bytes(columns[i]));
    }
    *(uint64_t *)sqlite3_user_data(context) ^= hash;
}

int checksum_follow(sqlite3 *db, uint64_t *sum)
{
    *sum = 0;
    int code = sqlite3_create_function(db, "toggle", -1, SQLITE_UTF8, sum, toggle, NULL, NULL);
    return code == SQLITE_OK ? sqlite3_exec(db, script, NULL, NULL, NULL) : code;
}
