#include "daemon/defences.h"

#include "base/hash.h"
#include "plugin.h"
#include "store/cells.h"

enum { RETRY_SECONDS = 5 };

struct post {
    const struct plugin *plugin;
    void *self;
    uint64_t rows; /* the hash of those that it was last given */
    bool unsure;   /* the kernel may hold anything */
    char *failure;
    gint64 retry;
};

struct defences {
    struct store *store, *findings;
    uint32_t repairs;
    size_t count;
    struct post posts[];
};

#define each_post(post, defences)                                                                  \
    for (struct post * (post) = (defences)->posts; (post) < (defences)->posts + (defences)->count; \
         (post)++)

struct defences *defences_new(struct store *store)
{
    size_t most = 0;
    while (plugins[most])
        most++;
    struct defences *defences = g_malloc0(sizeof *defences + most * sizeof(struct post));
    defences->store = store;
    defences->findings = store_new(&no_catalog);
    for (const struct plugin *const *plugin = plugins; *plugin; plugin++) {
        const struct defence *defence = (*plugin)->defence;
        if (defence)
            defences->posts[defences->count++] =
                (struct post){*plugin, defence->open(defence->name), .unsure = true};
    }
    return defences;
}

void defences_free(struct defences *defences)
{
    each_post (post, defences) {
        post->plugin->defence->close(post->self);
        g_free(post->failure);
    }
    store_free(defences->findings);
    g_free(defences);
}

static uint64_t hash_row(uint64_t hash, const struct row *row)
{
    const struct table *table = row_table(row);
    const struct instance *instance = row_instance(row);
    hash = hash_bytes(hash, &(uint64_t){instance_hash(table, instance->ids, instance->length)},
                      sizeof(uint64_t));
    for (size_t i = 0; i < table->column_count; i++) {
        struct value value = row_value(row, table->columns[i]);
        if (table->columns[i]->access != ACCESS_WRITE)
            continue;
        hash = hash_bytes(hash, &value.number, sizeof value.number);
        if (value.size != 0)
            hash = hash_bytes(hash, value.data, value.size);
    }
    return hash;
}

static uint64_t hash_rows(struct store *store, const struct plugin *plugin)
{
    uint64_t hash = 0;
    for (const struct table_rules *const *rules = plugin->rules; *rules; rules++)
        store_each (row, store, (*rules)->table, NULL)
            hash = hash_row(hash, row);
    return hash;
}

/* Notes how enforcing these rows went. `error` is NULL if it went well. */
static void record(struct post *post, uint64_t rows, const GError *error)
{
    g_autofree char *former = g_steal_pointer(&post->failure);
    post->rows = rows;
    post->unsure = false;
    if (error == NULL)
        return;
    post->failure = g_strdup(error->message);
    post->retry = g_get_monotonic_time() + RETRY_SECONDS * G_TIME_SPAN_SECOND;
    if (g_strcmp0(former, post->failure) != 0)
        g_warning("the defence %s is not in force: %s", post->plugin->defence->name, post->failure);
}

bool defences_switch(struct defences *defences, GError **error)
{
    each_post (post, defences) {
        const struct defence *defence = post->plugin->defence;
        uint64_t rows = hash_rows(defences->store, post->plugin);
        if (rows == post->rows)
            continue;
        g_autoptr(GError) failure = NULL;
        if (!defence->enforce(post->self, defences->store, &failure) &&
            !(defence->only_old_rows_failed && defence->only_old_rows_failed(post->self))) {
            post->unsure = true;
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        record(post, rows, failure);
    }
    return true;
}

static void force(struct post *post, struct store *store)
{
    g_autoptr(GError) error = NULL;
    post->plugin->defence->enforce(post->self, store, &error);
    record(post, hash_rows(store, post->plugin), error);
}

void defences_restore(struct defences *defences)
{
    each_post (post, defences) {
        const struct defence *defence = post->plugin->defence;
        if (post->unsure || post->rows != hash_rows(defences->store, post->plugin) ||
            (post->failure && g_get_monotonic_time() >= post->retry)) {
            force(post, defences->store);
        } else if (post->failure == NULL && defence->disturbed(post->self)) {
            g_warning("part of the defence %s is missing from the kernel; restoring it",
                      defence->name);
            force(post, defences->store);
            defences->repairs++;
        }
    }
}

uint32_t defences_repairs(const struct defences *defences)
{
    return defences->repairs;
}

const char *defences_failure(const struct defences *defences)
{
    for (size_t i = 0; i < defences->count; i++)
        if (defences->posts[i].failure)
            return defences->posts[i].failure;
    return NULL;
}

bool defences_watch(struct defences *defences, struct notifier *notifier)
{
    bool changed = false;
    each_post (post, defences)
        if (post->plugin->defence->watch)
            changed |= post->plugin->defence->watch(post->self, defences->findings, notifier);
    return changed;
}

struct store *defences_findings(const struct defences *defences)
{
    return defences->findings;
}

bool defences_report_in(const struct defences *defences, const struct table *table)
{
    for (size_t i = 0; i < defences->count; i++)
        if (defences->posts[i].plugin->defence->findings == table)
            return true;
    return false;
}

bool defences_show(struct defences *defences, const struct row *row, const struct column *column,
                   struct value *value)
{
    if (column->access != ACCESS_READ || column == column->table->changed)
        return false;
    each_post (post, defences) {
        for (const struct table_rules *const *rules = post->plugin->rules; *rules; rules++) {
            if ((*rules)->table == column->table) {
                *value =
                    value_number((int64_t)post->plugin->defence->measure(post->self, row, column));
                return true;
            }
        }
    }
    return false;
}

void defences_release(struct transaction *transaction)
{
    for (const struct plugin *const *plugin = plugins; *plugin; plugin++)
        for (const struct table_rules *const *rules = (*plugin)->rules;
             (*plugin)->defence && *rules; rules++)
            if ((*rules)->table != (*plugin)->table)
                transaction_destroy_all(transaction, (*rules)->table);
}
