#include "ipsec/charon_private.h"

#include "ipsec/failures.h"
#include "ipsec/refusals.h"

#include <string.h>

enum {
    TIMEOUT_MS = 3000,
    KNOCK_MS = 1000,
    BUDGET_MS = 2000, /* what one audit cannot load or unload in this time is left to the next */
};

struct charon {
    struct vici *vici;
    struct supervisor *supervisor;
    struct vetting *vetting;
    struct refusals refusals;
    GHashTable *loaded; /* struct loaded *, by the connection's name */
    bool connected;     /* as of the last look */
    bool missed;        /* tunnels wait for it, and the log says so */
    unsigned knock;     /* the timer that looks for an absent charon */
    void (*on_arrival)(void *data);
    charon_observer *observer;
    void *data;
    int64_t deadline; /* of the present audit */
    bool behind;      /* it has left work undone */
};

/* What charon holds under the agent's prefix. */
struct holdings {
    GHashTable *connections, *keys, *with_sessions; /* sets of names */
    GPtrArray *sessions;
    struct keyring keyring;
};

static void hear_log(struct charon *charon, const struct vici_node *message)
{
    const char *line = vici_text(message, "msg");
    refusals_hear(&charon->refusals, line);
    struct loaded *loaded = g_hash_table_lookup(charon->loaded, vici_text(message, "ikesa-name"));
    const char *failure = loaded != NULL ? failure_in_log(line) : NULL;
    if (failure == NULL)
        return;
    loaded->failure = failure;
    if (failure == failure_unapproved) {
        loaded->challenged = true;
        vetting_note_news(charon->vetting);
        charon->on_arrival(charon->data);
    }
}

static void on_event(void *data, const char *event, const struct vici_node *message)
{
    struct charon *charon = data;
    charon->observer(charon->data, event, message);
    if (strcmp(event, "log") == 0)
        hear_log(charon, message);
    if (strcmp(vici_text(message, "up"), "yes") != 0)
        return;
    vici_each (session, message) {
        struct loaded *loaded = g_hash_table_lookup(charon->loaded, session->name);
        if (loaded == NULL)
            continue;
        loaded->failure = NULL;
        if (loaded->approval.certificates != NULL && !loaded->approval.enforced)
            vetting_note_news(charon->vetting); /* it may be needed when charon has forgotten it */
        if (loaded->log && strcmp(event, "ike-updown") == 0)
            g_message("connection %s: new IKE SA with %s", session->name,
                      vici_text(session, "remote-host"));
    }
}

static gboolean knock(void *data)
{
    struct charon *charon = data;
    if (!vici_connect(charon->vici))
        return G_SOURCE_CONTINUE;
    charon->knock = 0;
    charon->on_arrival(charon->data);
    return G_SOURCE_REMOVE;
}

static void note_absence(void *data)
{
    struct charon *charon = data;
    if (charon->connected) {
        supervisor_note_loss(charon->supervisor);
        g_hash_table_remove_all(charon->loaded);
        vetting_note_news(charon->vetting);
    }
    charon->connected = false;
    if (charon->knock == 0)
        charon->knock = g_timeout_add(KNOCK_MS, knock, charon);
}

static void loaded_free(void *data)
{
    struct loaded *loaded = data;
    g_clear_pointer(&loaded->request, g_byte_array_unref);
    g_bytes_unref(loaded->psk);
    approval_clear(&loaded->approval);
    g_free(loaded);
}

struct charon *charon_new(const char *vici_path, void (*on_arrival)(void *data),
                          charon_observer *observer, void *data)
{
    static const char *const streams[] = {"list-sa", "list-conn", "list-cert", NULL};
    static const char *const events[] = {"ike-rekey",    "child-rekey", "ike-updown",
                                         "child-updown", "log",         NULL};
    struct charon *charon = g_new0(struct charon, 1);
    struct vici_listener listener = {streams, events, on_event, note_absence, charon};
    charon->vici = vici_new(vici_path, TIMEOUT_MS, &listener);
    charon->loaded = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, loaded_free);
    charon->supervisor = supervisor_new(charon->vici, charon->loaded);
    charon->vetting = vetting_new(charon->vici);
    charon->on_arrival = on_arrival;
    charon->observer = observer;
    charon->data = data;
    charon->knock = g_timeout_add(KNOCK_MS, knock, charon);
    return charon;
}

void charon_free(struct charon *charon)
{
    if (charon->knock != 0)
        g_source_remove(charon->knock);
    supervisor_free(charon->supervisor);
    vetting_free(charon->vetting);
    refusals_clear(&charon->refusals);
    g_hash_table_unref(charon->loaded);
    vici_free(charon->vici);
    g_free(charon);
}

bool charon_is_connected(const struct charon *charon)
{
    return vici_is_connected(charon->vici);
}

static GHashTable *own_names(const struct vici_node *reply, const char *list)
{
    GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    vici_each (item, vici_find(reply, list)) {
        if (item->text != NULL && g_str_has_prefix(item->text, CONNECTION_PREFIX))
            g_hash_table_add(names, g_strdup(item->text));
    }
    return names;
}

static bool holdings_read(struct vici *vici, struct holdings *held)
{
    struct vici_node *connections = vici_call(vici, "get-conns", NULL, NULL);
    struct vici_node *secrets = vici_call(vici, "get-shared", NULL, NULL);
    held->connections = own_names(connections, "conns");
    held->keys = own_names(secrets, "keys");
    keyring_open(&held->keyring, vici, secrets);
    vici_node_free(connections);
    vici_node_free(secrets);
    held->with_sessions = g_hash_table_new(g_str_hash, g_str_equal);

    /* An IKE SA that charon is working on is left to the next audit, unless the list must be
     * whole to tell whether this charon is a new one. */
    g_autoptr(GByteArray) request = g_byte_array_new();
    if (g_hash_table_size(held->connections) > 0)
        vici_put(request, "noblock", "yes");
    held->sessions = vici_list(vici, "list-sas", request, "list-sa");

    for (unsigned i = 0; held->sessions != NULL && i < held->sessions->len; i++) {
        vici_each (session, held->sessions->pdata[i]) {
            if (g_str_has_prefix(session->name, CONNECTION_PREFIX))
                g_hash_table_add(held->with_sessions, session->name);
        }
    }
    return held->sessions != NULL;
}

static void holdings_clear(struct holdings *held)
{
    g_hash_table_unref(held->connections);
    g_hash_table_unref(held->keys);
    keyring_close(&held->keyring);
    g_hash_table_unref(held->with_sessions);
    g_clear_pointer(&held->sessions, g_ptr_array_unref);
}

/* A charon that was killed leaves its SAs and policies in the kernel, where they carry traffic
 * while it is away. The next one knows nothing of them. */
static void clear_leftovers(struct charon *charon, const struct snapshot *kernel)
{
    for (unsigned i = 0; i < kernel->sas->len; i++) {
        const struct kernel_sa *sa = &g_array_index(kernel->sas, struct kernel_sa, i);
        if (!kernel_sa_is_static(sa)) {
            xfrm_delete_sa(kernel->xfrm, sa);
            supervisor_resume(charon->supervisor, sa->tunnel);
        }
    }
    for (unsigned i = 0; i < kernel->policies->len; i++) {
        const struct kernel_policy *policy =
            &g_array_index(kernel->policies, struct kernel_policy, i);
        if (policy->priority == PRIORITY_NEGOTIATED)
            xfrm_delete_policy(kernel->xfrm, policy);
    }
}

static bool out_of_time(struct charon *charon)
{
    charon->behind |= g_get_monotonic_time() > charon->deadline;
    return charon->behind;
}

static bool same_bytes(const uint8_t *a, size_t a_size, const uint8_t *b, size_t b_size)
{
    return a_size == b_size && memcmp(a, b, a_size) == 0;
}

/* Under one name, only the gateway's certificate can differ before the children. */
static bool is_renewed(const struct loaded *loaded, const struct connection *connection)
{
    return loaded->request != NULL &&
           !same_bytes(loaded->request->data, loaded->children_at, connection->request->data,
                       connection->children_at);
}

static bool has_other_children(const struct loaded *loaded, const struct connection *connection)
{
    const GByteArray *old = loaded->request;
    const GByteArray *new = connection->request;
    return old != NULL &&
           !same_bytes(old->data + loaded->children_at, old->len - loaded->children_at,
                       new->data + connection->children_at, new->len - connection->children_at);
}

/* charon itself leaves alone the children that are as they were. */
static bool load_settings(struct charon *charon, const struct connection *connection,
                          struct loaded *loaded, const struct holdings *held, GError **error)
{
    bool present = g_hash_table_contains(held->connections, connection->name);
    bool changed = has_other_children(loaded, connection);
    bool renewed = is_renewed(loaded, connection);
    if (present && loaded->request != NULL && !changed && !renewed && !loaded->stale)
        return true;
    const struct approval *approval = &loaded->approval;
    g_autoptr(GByteArray) request = approval->enforced
                                        ? connection_request_for(connection, approval->certificates)
                                        : g_byte_array_ref(connection->request);
    if (!vici_command(charon->vici, "load-conn", request, error))
        return false;

    for (unsigned i = 0; !present && loaded->request != NULL && i < connection->members->len; i++)
        tracked_note_repair(connection->members->pdata[i], "its connection in charon");
    loaded->orphaned =
        (loaded->orphaned || !present || renewed || (loaded->stale && approval->enforced)) &&
        g_hash_table_contains(held->with_sessions, connection->name);
    loaded->outdated = loaded->orphaned && changed;
    loaded->in_flux = true;
    loaded->stale = false;
    loaded->failure = NULL;
    g_clear_pointer(&loaded->request, g_byte_array_unref);
    loaded->request = g_byte_array_ref(connection->request);
    loaded->children_at = connection->children_at;
    return true;
}

static bool load_proofs(struct charon *charon, const struct connection *connection,
                        struct loaded *loaded, struct holdings *held, GError **error)
{
    if (connection->tunnel->ike.pki != NULL)
        return proofs_load_certificates(&held->keyring, charon->vetting, connection, loaded, error);
    return proofs_load_secret(charon->vici, connection, loaded,
                              g_hash_table_contains(held->keys, connection->name), error);
}

static void start_unasked(struct charon *charon, const struct connection *connection,
                          struct loaded *loaded)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < connection->members->len; i++)
        sum += ((const struct tracked *)connection->members->pdata[i])->tunnel->child.autostart;
    for (unsigned i = 0; sum != loaded->autostart && i < connection->members->len; i++) {
        const struct tracked *member = connection->members->pdata[i];
        if (member->tunnel->child.autostart != 0)
            supervisor_resume(charon->supervisor, member->tunnel->number);
    }
    loaded->autostart = sum;
}

static void load(struct charon *charon, const struct connection *connection, struct holdings *held,
                 bool staging)
{
    struct loaded *loaded = g_hash_table_lookup(charon->loaded, connection->name);
    if (loaded == NULL) {
        loaded = g_new0(struct loaded, 1);
        g_hash_table_insert(charon->loaded, g_strdup(connection->name), loaded);
    }
    loaded->log = connection->tunnel->ike.log;
    loaded->established = false;
    loaded->in_flux = loaded->busy = out_of_time(charon);
    if (loaded->in_flux) {
        if (held->keyring.refilled)
            loaded->certificates = 0;
        return;
    }

    g_autoptr(GError) error = NULL;
    bool done = load_proofs(charon, connection, loaded, held, &error) &&
                load_settings(charon, connection, loaded, held, &error);
    if (done && !staging) {
        proofs_follow_approval(charon->supervisor, connection, loaded);
        start_unasked(charon, connection, loaded);
    }
    for (unsigned i = 0; !done && vici_is_connected(charon->vici) && i < connection->members->len;
         i++)
        tracked_refuse(connection->members->pdata[i], error);
}

static void unload_unwanted(struct charon *charon, const struct roster *roster, GHashTable *names,
                            const char *command, const char *key)
{
    GHashTableIter each;
    void *name = NULL;
    for (g_hash_table_iter_init(&each, names); g_hash_table_iter_next(&each, &name, NULL);) {
        if (g_hash_table_contains(roster->connections, name) || out_of_time(charon))
            continue;
        g_autoptr(GByteArray) request = g_byte_array_new();
        vici_put(request, key, "%s", (const char *)name);
        vici_command(charon->vici, command, request, NULL);
    }
}

static gboolean is_unwanted(void *name, void *loaded G_GNUC_UNUSED, void *connections)
{
    return !g_hash_table_contains(connections, name);
}

static bool reconcile(struct charon *charon, struct roster *roster, const struct snapshot *kernel,
                      struct holdings *held)
{
    if (g_hash_table_size(held->connections) == 0 && g_hash_table_size(held->with_sessions) == 0)
        clear_leftovers(charon, kernel);

    charon->deadline = g_get_monotonic_time() + BUDGET_MS * G_TIME_SPAN_MILLISECOND;
    charon->behind = false;
    GHashTableIter each;
    void *connection = NULL;
    g_hash_table_iter_init(&each, roster->connections);
    while (g_hash_table_iter_next(&each, NULL, &connection))
        load(charon, connection, held, roster->staging);
    if (roster->staging)
        return false;

    unload_unwanted(charon, roster, held->connections, "unload-conn", "name");
    unload_unwanted(charon, roster, held->keys, "unload-shared", "id");
    if (!charon->behind)
        keyring_sweep(&held->keyring);
    refusals_watch(&charon->refusals, roster);
    g_hash_table_foreach_remove(charon->loaded, is_unwanted, roster->connections);
    return supervisor_run(charon->supervisor, roster, kernel, held->sessions) || charon->behind;
}

bool charon_sync(struct charon *charon, struct roster *roster, const struct snapshot *kernel)
{
    bool more = false;
    if (vici_connect(charon->vici)) {
        charon->connected = true;
        struct holdings held;
        if (holdings_read(charon->vici, &held))
            more = reconcile(charon, roster, kernel, &held);
        holdings_clear(&held);
    }
    if (!vici_is_connected(charon->vici))
        note_absence(charon);

    bool missed = !charon->connected && g_hash_table_size(roster->connections) > 0;
    if (missed && !charon->missed)
        g_warning("charon is absent: no tunnel can be negotiated until it appears");
    charon->missed = missed;
    return more;
}

GPtrArray *charon_list(struct charon *charon, const char *command, const char *event)
{
    g_autoptr(GByteArray) request = g_byte_array_new();
    vici_put(request, "noblock", "yes");
    GPtrArray *messages = vici_list(charon->vici, command, request, event);
    return messages != NULL ? messages : g_ptr_array_new();
}

void charon_command(struct charon *charon, const struct tracked *tracked,
                    enum tunnel_command command)
{
    supervisor_command(charon->supervisor, tracked, command);
}

enum tunnel_state charon_tunnel_state(const struct charon *charon, const struct tracked *tracked,
                                      const char **detail)
{
    if (!vici_is_connected(charon->vici)) {
        *detail = "the IKE daemon is absent or does not answer; start charon with its vici plugin";
        return TUNNEL_DOWN;
    }
    const struct loaded *loaded = g_hash_table_lookup(charon->loaded, tracked->connection->name);
    bool awaited = tracked->found.has_larval ||
                   supervisor_is_awaited(charon->supervisor, tracked->tunnel->number);

    if (loaded != NULL && loaded->approval.enforced && loaded->approval.objection != NULL &&
        (loaded->approval.certificates->len == 0 || (loaded->challenged && !loaded->established))) {
        *detail = loaded->approval.objection;
        return TUNNEL_DOWN;
    }

    /* Under an IKE SA that works, a failure concerns only the tunnels that were asked for. */
    if (loaded != NULL && loaded->failure != NULL && (awaited || !loaded->established)) {
        *detail = loaded->failure;
        return TUNNEL_DOWN;
    }
    return awaited ? TUNNEL_CONNECTING : TUNNEL_IDLE;
}
