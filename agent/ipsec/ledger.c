#include "ipsec/ledger.h"

#include <string.h>

enum { FORMAT_VERSION = 1, RETENTION_SECONDS = 30 * 24 * 3600 };

/* The file is a key file. This group gives the version; every other is an entry. */
#define FORMAT_GROUP "format"

static const struct field {
    const char *key;
    size_t offset;
} fields[] = {
    {"lifetime-seconds", offsetof(struct ledger_entry, lifetime.seconds)},
    {"lifetime-octets", offsetof(struct ledger_entry, lifetime.octets)},
    {"born", offsetof(struct ledger_entry, born)},
    {"earlier-octets", offsetof(struct ledger_entry, earlier_octets)},
    {"octets", offsetof(struct ledger_entry, octets)},
    {"stamp", offsetof(struct ledger_entry, stamp)},
    {"reserved", offsetof(struct ledger_entry, reserved)},
    {"reserved-from", offsetof(struct ledger_entry, reserved_from)},
    {"reserved-at", offsetof(struct ledger_entry, reserved_at)},
    {"expired", offsetof(struct ledger_entry, expired)},
    {"retired", offsetof(struct ledger_entry, retired)},
};

struct slot {
    struct ledger_entry entry, saved;
    bool used;
};

struct ledger {
    char *path;
    GHashTable *slots; /* by id */
    bool shrunk;       /* since the file was written */
    bool failing;
};

static uint64_t *field_of(struct ledger_entry *entry, const struct field *field)
{
    return G_STRUCT_MEMBER_P(entry, field->offset);
}

struct ledger *ledger_load(const char *path)
{
    struct ledger *ledger = g_new0(struct ledger, 1);
    ledger->path = g_strdup(path);
    ledger->slots = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

    g_autoptr(GKeyFile) file = g_key_file_new();
    g_autoptr(GError) error = NULL;
    if (!g_key_file_load_from_file(file, path, G_KEY_FILE_NONE, &error) ||
        g_key_file_get_integer(file, FORMAT_GROUP, "version", NULL) != FORMAT_VERSION) {
        if (!g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_NOENT))
            g_warning("cannot read %s: static SAs that the kernel lacks start afresh", path);
        return ledger;
    }
    g_auto(GStrv) groups = g_key_file_get_groups(file, NULL);
    for (char **id = groups; *id != NULL; id++) {
        if (strcmp(*id, FORMAT_GROUP) == 0)
            continue;
        struct slot *slot = g_new0(struct slot, 1);
        for (const struct field *field = fields; field < fields + G_N_ELEMENTS(fields); field++)
            *field_of(&slot->entry, field) = g_key_file_get_uint64(file, *id, field->key, NULL);
        slot->saved = slot->entry;
        g_hash_table_insert(ledger->slots, g_strdup(*id), slot);
    }
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    g_hash_table_unref(ledger->slots);
    g_free(ledger->path);
    g_free(ledger);
}

struct ledger_entry *ledger_use(struct ledger *ledger, const char *id)
{
    struct slot *slot = g_hash_table_lookup(ledger->slots, id);
    if (slot == NULL) {
        slot = g_new0(struct slot, 1);
        g_hash_table_insert(ledger->slots, g_strdup(id), slot);
    }
    slot->used = true;
    return &slot->entry;
}

static gboolean has_stamp(void *id G_GNUC_UNUSED, void *slot, void *stamp)
{
    return ((struct slot *)slot)->entry.stamp == GPOINTER_TO_UINT(stamp);
}

void ledger_note_expiry(struct ledger *ledger, uint32_t stamp)
{
    struct slot *slot = g_hash_table_find(ledger->slots, has_stamp, GUINT_TO_POINTER(stamp));
    if (slot != NULL)
        slot->entry.expired = 1;
}

static gboolean retire(void *id G_GNUC_UNUSED, void *value, void *data)
{
    struct slot *slot = value;
    uint64_t now = *(const uint64_t *)data;
    if (!slot->used && slot->entry.retired == 0)
        slot->entry.retired = now;
    slot->used = false;
    return slot->entry.retired != 0 &&
           (slot->entry.reserved == 0 || slot->entry.retired + RETENTION_SECONDS < now);
}

void ledger_retire_unused(struct ledger *ledger, uint64_t now)
{
    if (g_hash_table_foreach_remove(ledger->slots, retire, &now) > 0)
        ledger->shrunk = true;
}

static gboolean has_changed(void *id G_GNUC_UNUSED, void *value, void *data G_GNUC_UNUSED)
{
    const struct slot *slot = value;
    return memcmp(&slot->entry, &slot->saved, sizeof slot->entry) != 0;
}

static void write_slot(void *id, void *value, void *text)
{
    struct slot *slot = value;
    g_string_append_printf(text, "\n[%s]\n", (const char *)id);
    for (const struct field *field = fields; field < fields + G_N_ELEMENTS(fields); field++)
        g_string_append_printf(text, "%s=%" G_GUINT64_FORMAT "\n", field->key,
                               *field_of(&slot->entry, field));
    slot->saved = slot->entry;
}

void ledger_save(struct ledger *ledger)
{
    if (!ledger->shrunk && !ledger->failing &&
        g_hash_table_find(ledger->slots, has_changed, NULL) == NULL)
        return;
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "[" FORMAT_GROUP "]\nversion=%d\n", FORMAT_VERSION);
    g_hash_table_foreach(ledger->slots, write_slot, text);

    g_autoptr(GError) error = NULL;
    bool saved = g_file_set_contents_full(
        ledger->path, text->str, (gssize)text->len,
        G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600, &error);
    if (!saved && !ledger->failing)
        g_warning("cannot record the state of static SAs: %s", error->message);
    ledger->failing = !saved;
    ledger->shrunk = false;
}
