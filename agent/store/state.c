#include "store/state.h"

#include "base/error.h"
#include "mib.h"
#include "store/checksum.h"
#include "store/record.h"
#include "store/seal.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The exclusive lock keeps a second agent out. Deleted keys are overwritten. */
static const char settings[] = "PRAGMA locking_mode = EXCLUSIVE;"
                               "PRAGMA journal_mode = WAL;"
                               "PRAGMA synchronous = FULL;"
                               "PRAGMA secure_delete = ON;"
                               "PRAGMA temp_store = MEMORY;"
                               "BEGIN EXCLUSIVE; COMMIT;";

/* Each leads from the format that is its position to the next. */
static const char *const migrations[] = {
    "BEGIN;"
    "CREATE TABLE mib_rows (mib_table TEXT, instance BLOB, record BLOB NOT NULL,"
    "                       PRIMARY KEY (mib_table, instance)) WITHOUT ROWID;"
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL);"
    "PRAGMA user_version = 1;"
    "COMMIT;",

    "BEGIN;"
    "CREATE TABLE undo_rows (mib_table TEXT, instance BLOB, record BLOB,"
    "                        PRIMARY KEY (mib_table, instance)) WITHOUT ROWID;"
    "PRAGMA user_version = 2;"
    "COMMIT;",
};

enum { FORMAT_VERSION = G_N_ELEMENTS(migrations) };

/* To the undo log on disk, a volatile row is no row. This one is in memory. */
static const char volatile_log[] =
    "CREATE TEMP TABLE undo_volatile (mib_table TEXT, instance BLOB, record BLOB,"
    "                                 PRIMARY KEY (mib_table, instance)) WITHOUT ROWID";

enum statement {
    VERSION,
    CHECK,
    READ_ROWS,
    PUT_ROW,
    DELETE_ROW,
    READ_FACT,
    PUT_FACT,
    READ_UNDO,
    PUT_UNDO,
    PUT_VOLATILE_UNDO,
    CLEAR_UNDO,
    CLEAR_VOLATILE_UNDO,
    STATEMENT_COUNT
};

static const char *const statement_text[STATEMENT_COUNT] = {
    [VERSION] = "PRAGMA user_version",
    [CHECK] = "PRAGMA integrity_check(1)",
    [READ_ROWS] = "SELECT mib_table, instance, record FROM mib_rows",
    [PUT_ROW] = "INSERT OR REPLACE INTO mib_rows VALUES (?, ?, ?)",
    [DELETE_ROW] = "DELETE FROM mib_rows WHERE mib_table = ? AND instance = ?",
    [READ_FACT] = "SELECT value FROM facts WHERE name = ?",
    [PUT_FACT] = "INSERT OR REPLACE INTO facts VALUES (?, ?)",
    [READ_UNDO] = ("SELECT mib_table, instance, coalesce(v.record, u.record) FROM undo_rows u "
                   "LEFT JOIN undo_volatile v USING (mib_table, instance)"),
    [PUT_UNDO] = "INSERT OR IGNORE INTO undo_rows VALUES (?, ?, ?)",
    [PUT_VOLATILE_UNDO] = "INSERT OR REPLACE INTO undo_volatile VALUES (?, ?, ?)",
    [CLEAR_UNDO] = "DELETE FROM undo_rows",
    [CLEAR_VOLATILE_UNDO] = "DELETE FROM undo_volatile",
};

/* Each commit makes an edition, and records it as a fact. A file of an early agent has none. */
struct edition {
    uint64_t number, sum;
};

struct state {
    char *path, *seal_path;
    bool is_new;
    struct edition edition;
    uint64_t sum; /* with the writes since state_begin() */
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENT_COUNT];
    int failure; /* the first since state_begin() */
};

static bool fail_with(const struct state *state, int code, GError **error)
{
    if (code == SQLITE_BUSY)
        return fail(error, "%s is in use by another agent. Stop it, or give another --state-dir.",
                    state->path);
    /* The statements are fixed, so a mere error in one means that the schema has changed. */
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
        g_set_error(error, STATE_ERROR, STATE_DAMAGED,
                    "%s is damaged. Restart the agent, and deploy the policy again.", state->path);
    else if (state->is_new) /* so that no policy goes unenforced for it */
        fail(error, "%s: %s. Check the disk.", state->path, sqlite3_errstr(code));
    else
        g_set_error(error, STATE_ERROR, STATE_UNUSABLE, "%s: %s. Check the disk.", state->path,
                    sqlite3_errstr(code));
    return false;
}

static bool run(struct state *state, const char *sql, GError **error)
{
    int code = sqlite3_exec(state->db, sql, NULL, NULL, NULL);
    return code == SQLITE_OK || fail_with(state, code, error);
}

static bool prepare(struct state *state, enum statement which, GError **error)
{
    int code =
        sqlite3_prepare_v2(state->db, statement_text[which], -1, &state->statements[which], NULL);
    return code == SQLITE_OK || fail_with(state, code, error);
}

static bool has_content(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_size > 0;
}

static bool create_privately(const char *directory, const char *path, GError **error)
{
    int fd = -1;
    if (g_mkdir_with_parents(directory, 0700) == 0)
        fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail(error, "%s: %s. Give a --state-dir that the agent can write.", path,
                    g_strerror(errno));
    close(fd);
    return true;
}

static bool connect_to(struct state *state, GError **error)
{
    int code = sqlite3_open_v2(state->path, &state->db, SQLITE_OPEN_READWRITE, NULL);
    if (code != SQLITE_OK)
        return fail_with(state, code, error);
    /* Until it has proved sound, closing must leave the file and its log as they were found. */
    sqlite3_db_config(state->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (!run(state, settings, error) || !prepare(state, VERSION, error))
        return false;

    sqlite3_stmt *query = state->statements[VERSION];
    int version = sqlite3_step(query) == SQLITE_ROW ? sqlite3_column_int(query, 0) : 0;
    sqlite3_reset(query);
    if (version > FORMAT_VERSION) {
        g_set_error(error, STATE_ERROR, STATE_UNUSABLE,
                    "%s has format %d, and this agent reads up to %d. Run the newer agent.",
                    state->path, version, FORMAT_VERSION);
        return false;
    }
    for (version = MAX(version, 0); version < FORMAT_VERSION; version++)
        if (!run(state, migrations[version], error))
            return false;
    if (!run(state, volatile_log, error))
        return false;

    for (enum statement which = CHECK; which < STATEMENT_COUNT; which++)
        if (!prepare(state, which, error))
            return false;
    return true;
}

static int check_structure(struct state *state)
{
    sqlite3_stmt *query = state->statements[CHECK];
    int code = sqlite3_step(query);
    if (code == SQLITE_ROW)
        code = g_strcmp0((const char *)sqlite3_column_text(query, 0), "ok") == 0 ? SQLITE_OK
                                                                                 : SQLITE_CORRUPT;
    sqlite3_reset(query);
    return code;
}

static bool verify(struct state *state, uint64_t sealed, GError **error)
{
    int code = check_structure(state);
    if (code == SQLITE_OK)
        code = checksum_follow(state->db, &state->sum);
    if (code != SQLITE_OK)
        return fail_with(state, code, error);

    g_autoptr(GBytes) fact = state_fact(state, FACT_EDITION);
    state->edition.sum = state->sum;
    if (fact && g_bytes_get_size(fact) == sizeof state->edition)
        memcpy(&state->edition, g_bytes_get_data(fact, NULL), sizeof state->edition);
    if (state->edition.number < sealed || state->edition.sum != state->sum)
        return fail_with(state, SQLITE_CORRUPT, error);
    sqlite3_db_config(state->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    return true;
}

static struct state *state_new(const char *directory)
{
    struct state *state = g_new0(struct state, 1);
    state->path = g_build_filename(directory, "state.db", NULL);
    state->seal_path = g_strconcat(state->path, "-seal", NULL);
    return state;
}

static bool open_file(struct state *state, const char *directory, uint64_t sealed, GError **error)
{
    state->is_new = !has_content(state->path);
    if (state->is_new && sealed != 0) /* SQLite would start afresh, and delete the log */
        return fail_with(state, SQLITE_CORRUPT, error);
    if (state->is_new && !create_privately(directory, state->path, error))
        return false;
    return connect_to(state, error) && verify(state, sealed, error);
}

struct state *state_open(const char *directory, GError **error)
{
    struct state *state = state_new(directory);
    if (open_file(state, directory, seal_read(state->seal_path), error))
        return state;
    state_close(state);
    return NULL;
}

/* If the name is taken, it was by an attempt that was cut short, and this is what that left. */
static bool set_aside(const char *path, const char *kept, const char *suffix)
{
    g_autofree char *from = g_strconcat(path, suffix, NULL);
    g_autofree char *to = g_strconcat(kept, suffix, NULL);
    return (access(to, F_OK) == 0 ? unlink(from) : rename(from, to)) == 0 || errno == ENOENT;
}

struct state *state_replace(const char *directory, char **kept, GError **error)
{
    struct state *state = state_new(directory);
    uint64_t sealed = seal_read(state->seal_path);
    if (sealed <= 1) /* any number will do that no earlier file was kept under */
        sealed = (uint64_t)g_get_real_time() / G_USEC_PER_SEC + 2;
    *kept = g_strdup_printf("damaged-%" G_GUINT64_FORMAT ".db", sealed);
    g_autofree char *kept_path = g_build_filename(directory, *kept, NULL);

    if (!seal_write(state->seal_path, sealed) || !set_aside(state->path, kept_path, "") ||
        !set_aside(state->path, kept_path, "-wal")) {
        fail(error, "%s is damaged, and cannot be set aside: %s. Check the disk.", state->path,
             g_strerror(errno));
    } else if (open_file(state, directory, 0, error)) {
        state->edition.number = sealed;
        return state;
    }
    state_close(state);
    return NULL;
}

void state_seal(struct state *state)
{
    if (state->edition.number != 0 && state->edition.number == seal_read(state->seal_path))
        return;
    state_begin(state);
    state_commit(state, NULL);
}

void state_close(struct state *state)
{
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(state->statements[i]);
    sqlite3_close(state->db);
    g_free(state->path);
    g_free(state->seal_path);
    g_free(state);
}

static const struct table *table_named(const char *name)
{
    for (size_t id = 0; name && id < MIB_TABLE_COUNT; id++)
        if (strcmp(mib_tables[id]->name, name) == 0)
            return mib_tables[id];
    return NULL;
}

/* What is stored for one place in a table. */
struct entry {
    const struct table *table;
    struct key key;
    struct row *row; /* NULL where the undo log says that there was none */
};

static bool read_entry(sqlite3_stmt *query, const struct store *store, struct entry *entry)
{
    const struct table *table = table_named((const char *)sqlite3_column_text(query, 0));
    const void *instance = sqlite3_column_blob(query, 1);
    size_t size = (size_t)sqlite3_column_bytes(query, 1);
    struct key *key = &entry->key;
    if (table == NULL || store_rules(store, table) == NULL || size == 0 || size > sizeof key->ids)
        return false;
    memcpy(key->ids, instance, size);
    key->length = size / sizeof *key->ids;
    if (!key_is_valid(table, key))
        return false;

    entry->table = table;
    entry->row = NULL;
    if (sqlite3_column_type(query, 2) == SQLITE_NULL)
        return true;
    const void *record = sqlite3_column_blob(query, 2);
    entry->row = record_decode(table, key, record, (size_t)sqlite3_column_bytes(query, 2));
    return entry->row != NULL;
}

/* Puts each entry in the transaction if there is one, and otherwise straight into the store. */
static bool read_entries(struct state *state, enum statement which, struct store *store,
                         struct transaction *transaction, GError **error)
{
    sqlite3_stmt *query = state->statements[which];
    int code = sqlite3_step(query);
    for (struct entry entry; code == SQLITE_ROW; code = sqlite3_step(query)) {
        if (!read_entry(query, store, &entry)) {
            code = SQLITE_CORRUPT;
            break;
        }
        if (transaction)
            transaction_replace(transaction, entry.table, &entry.key, entry.row);
        else
            g_free(store_swap(store, entry.table, &entry.key, entry.row));
    }
    sqlite3_reset(query);
    return code == SQLITE_DONE || fail_with(state, code, error);
}

bool state_load(struct state *state, struct store *store, GError **error)
{
    return read_entries(state, READ_ROWS, store, NULL, error);
}

bool state_read_undo(struct state *state, struct store *store, struct transaction *transaction,
                     GError **error)
{
    return read_entries(state, READ_UNDO, store, transaction, error);
}

GBytes *state_fact(struct state *state, const char *name)
{
    sqlite3_stmt *query = state->statements[READ_FACT];
    GBytes *value = NULL;
    sqlite3_bind_text(query, 1, name, -1, SQLITE_TRANSIENT);
    if (sqlite3_step(query) == SQLITE_ROW) {
        const void *data = sqlite3_column_blob(query, 0);
        value = g_bytes_new(data, (size_t)sqlite3_column_bytes(query, 0));
    }
    sqlite3_reset(query);
    return value;
}

void state_begin(struct state *state)
{
    state->sum = state->edition.sum;
    state->failure = sqlite3_exec(state->db, "BEGIN", NULL, NULL, NULL);
}

bool state_commit(struct state *state, GError **error)
{
    struct edition next = {state->edition.number + 1, state->sum};
    state_write_fact(state, FACT_EDITION, &next, sizeof next);
    if (state->failure == SQLITE_OK)
        state->failure = sqlite3_exec(state->db, "COMMIT", NULL, NULL, NULL);
    if (state->failure == SQLITE_OK) {
        state->edition = next;
        seal_write(state->seal_path, next.number); /* one that lags does no harm */
        return true;
    }
    sqlite3_exec(state->db, "ROLLBACK", NULL, NULL, NULL);
    return fail_with(state, state->failure, error);
}

static void bind_bytes(sqlite3_stmt *statement, int position, const void *data, size_t size)
{
    sqlite3_bind_blob64(statement, position, size ? data : "", size, SQLITE_STATIC);
}

static void execute(struct state *state, sqlite3_stmt *statement)
{
    /* After a failure SQLite may have rolled back, and a further write would stand alone. */
    if (state->failure == SQLITE_OK) {
        int code = sqlite3_step(statement);
        state->failure = code == SQLITE_DONE ? SQLITE_OK : code;
    }
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
}

/* Runs a statement about the row's place, with or without its record. */
static void write_entry(struct state *state, enum statement which, const struct row *row,
                        bool with_record)
{
    sqlite3_stmt *statement = state->statements[which];
    const struct instance *instance = row_instance(row);
    g_autoptr(GByteArray) record = g_byte_array_new();
    sqlite3_bind_text(statement, 1, row_table(row)->name, -1, SQLITE_STATIC);
    bind_bytes(statement, 2, instance->ids, instance->length * sizeof *instance->ids);
    if (with_record) {
        record_encode(row, record);
        bind_bytes(statement, 3, record->data, record->len);
    }
    execute(state, statement);
}

void state_write_row(struct state *state, const struct row *before, const struct row *after)
{
    if (after && row_is_persistent(after))
        write_entry(state, PUT_ROW, after, true);
    else if (before && row_is_persistent(before))
        write_entry(state, DELETE_ROW, before, false);
}

void state_write_undo(struct state *state, const struct row *before, const struct row *after)
{
    if (before == NULL && after == NULL)
        return;
    bool persistent = before && row_is_persistent(before);
    write_entry(state, PUT_UNDO, before ? before : after, persistent);
    if (before && !persistent && sqlite3_changes(state->db) != 0)
        write_entry(state, PUT_VOLATILE_UNDO, before, true);
}

void state_clear_undo(struct state *state)
{
    execute(state, state->statements[CLEAR_UNDO]);
    execute(state, state->statements[CLEAR_VOLATILE_UNDO]);
}

void state_write_fact(struct state *state, const char *name, const void *data, size_t size)
{
    sqlite3_stmt *statement = state->statements[PUT_FACT];
    sqlite3_bind_text(statement, 1, name, -1, SQLITE_STATIC);
    bind_bytes(statement, 2, data, size);
    execute(state, statement);
}
