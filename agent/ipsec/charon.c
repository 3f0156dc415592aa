#include "ipsec/charon_private.h"

#include "ipsec/connection.h"

#include <string.h>

enum {
    TIMEOUT_MS = 3000,
    KNOCK_MS = 1000,
    BUDGET_MS = 2000, /* what one audit cannot load or unload in this time is left to the next */
};

struct charon {
    struct vici *vici;
    struct supervisor *supervisor;
    GHashTable *loaded; /* struct loaded *, by the connection's name */
    bool connected;     /* as of the last look */
    bool missed;        /* tunnels wait for it, and the log says so */
    unsigned knock;     /* the timer that looks for an absent charon */
    void (*on_arrival)(void *data);
    void *data;
    int64_t deadline; /* of the present audit */
    bool behind;      /* it has left work undone */
};

/* What charon holds under the agent's prefix. */
struct holdings {
    GHashTable *connections, *keys, *with_sessions; /* sets of names */
    GPtrArray *sessions;
};

/* VICI tells why a negotiation failed only through the log. */
static const struct {
    const char *pattern, *words;
} failures[] = {
    {"received AUTHENTICATION_FAILED*",
     "the peer rejects this gateway; check that both ends have the same identities and key"},
    {"tried * MAC mismatched", "the peer's pre-shared key differs; give both ends the same key"},
    {"received NO_PROPOSAL_CHOSEN*", "the peer accepts none of the proposals, or has no tunnel to "
                                     "this gateway; check its settings"},
    {"no acceptable proposal found",
     "none of the peer's proposals is acceptable; give both ends one in common"},
    {"received TS_UNACCEPTABLE*",
     "the peer rejects the traffic selectors; give both ends the same networks and label"},
    {"traffic selectors * unacceptable",
     "the peer's traffic selectors fit no tunnel; give both ends the same networks and label"},
    {"unable to install *IPsec SA*",
     "the kernel refuses the SAs; load its modules for ESP and for the cipher"},
    {"establishing IKE_SA failed, peer not responding", PEER_SILENT},
};

static void on_event(void *data, const char *event, const struct vici_node *message)
{
    struct charon *charon = data;
    if (strcmp(event, "log") == 0) {
        struct loaded *loaded =
            g_hash_table_lookup(charon->loaded, vici_text(message, "ikesa-name"));
        for (size_t i = 0; loaded != NULL && i < G_N_ELEMENTS(failures); i++) {
            if (g_pattern_match_simple(failures[i].pattern, vici_text(message, "msg")))
                loaded->failure = failures[i].words;
        }
        return;
    }
    if (strcmp(vici_text(message, "up"), "yes") != 0)
        return;
    vici_each (session, message) {
        struct loaded *loaded = g_hash_table_lookup(charon->loaded, session->name);
        if (loaded == NULL)
            continue;
        loaded->failure = NULL;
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
    g_free(loaded);
}

struct charon *charon_new(const char *vici_path, void (*on_arrival)(void *data), void *data)
{
    static const char *const events[] = {"list-sa", "log", "ike-updown", "child-updown", NULL};
    struct charon *charon = g_new0(struct charon, 1);
    struct vici_listener listener = {events, on_event, note_absence, charon};
    charon->vici = vici_new(vici_path, TIMEOUT_MS, &listener);
    charon->loaded = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, loaded_free);
    charon->supervisor = supervisor_new(charon->vici, charon->loaded);
    charon->on_arrival = on_arrival;
    charon->data = data;
    charon->knock = g_timeout_add(KNOCK_MS, knock, charon);
    return charon;
}

void charon_free(struct charon *charon)
{
    if (charon->knock != 0)
        g_source_remove(charon->knock);
    supervisor_free(charon->supervisor);
    g_hash_table_unref(charon->loaded);
    vici_free(charon->vici);
    g_free(charon);
}

bool charon_is_connected(const struct charon *charon)
{
    return vici_is_connected(charon->vici);
}

static GHashTable *own_names(struct vici *vici, const char *command, const char *list)
{
    GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct vici_node *reply = vici_call(vici, command, NULL, NULL);
    vici_each (item, vici_find(reply, list)) {
        if (item->text != NULL && g_str_has_prefix(item->text, CONNECTION_PREFIX))
            g_hash_table_add(names, g_strdup(item->text));
    }
    vici_node_free(reply);
    return names;
}

static bool holdings_read(struct vici *vici, struct holdings *held)
{
    held->connections = own_names(vici, "get-conns", "conns");
    held->keys = own_names(vici, "get-shared", "keys");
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

static bool load_key(struct charon *charon, const struct connection *connection,
                     struct loaded *loaded, const struct holdings *held, GError **error)
{
    GBytes *psk = connection->tunnel->ike.psk;
    if (loaded->psk != NULL && g_bytes_equal(loaded->psk, psk) &&
        g_hash_table_contains(held->keys, connection->name))
        return true;

    g_autoptr(GByteArray) request = connection_key_request(connection);
    bool done = vici_command(charon->vici, "load-shared", request, error);
    explicit_bzero(request->data, request->len);
    g_bytes_unref(loaded->psk);
    loaded->psk = done ? g_bytes_ref(psk) : NULL;
    loaded->failure = NULL;
    return done;
}

static bool same_request(const GByteArray *a, const GByteArray *b)
{
    return a->len == b->len && memcmp(a->data, b->data, a->len) == 0;
}

/* charon itself leaves alone the children that are as they were. */
static bool load_settings(struct charon *charon, const struct connection *connection,
                          struct loaded *loaded, const struct holdings *held, GError **error)
{
    bool present = g_hash_table_contains(held->connections, connection->name);
    bool changed = loaded->request != NULL && !same_request(loaded->request, connection->request);
    if (present && loaded->request != NULL && !changed)
        return true;
    if (!vici_command(charon->vici, "load-conn", connection->request, error))
        return false;

    if (!present && loaded->request != NULL)
        g_warning("something unloaded the connection %s: restored it", connection->name);
    loaded->orphaned = (loaded->orphaned || !present) &&
                       g_hash_table_contains(held->with_sessions, connection->name);
    loaded->outdated = loaded->orphaned && changed;
    loaded->in_flux = true;
    loaded->failure = NULL;
    g_clear_pointer(&loaded->request, g_byte_array_unref);
    loaded->request = g_byte_array_ref(connection->request);
    return true;
}

static void load(struct charon *charon, const struct connection *connection,
                 const struct holdings *held)
{
    struct loaded *loaded = g_hash_table_lookup(charon->loaded, connection->name);
    if (loaded == NULL) {
        loaded = g_new0(struct loaded, 1);
        g_hash_table_insert(charon->loaded, g_strdup(connection->name), loaded);
    }
    loaded->log = connection->tunnel->ike.log;
    loaded->established = false;
    loaded->in_flux = loaded->busy = out_of_time(charon);
    if (loaded->in_flux)
        return;

    g_autoptr(GError) error = NULL;
    if (load_key(charon, connection, loaded, held, &error) &&
        load_settings(charon, connection, loaded, held, &error))
        return;
    for (unsigned i = 0; vici_is_connected(charon->vici) && i < connection->members->len; i++)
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
                      const struct holdings *held)
{
    if (g_hash_table_size(held->connections) == 0 && g_hash_table_size(held->with_sessions) == 0)
        clear_leftovers(charon, kernel);

    charon->deadline = g_get_monotonic_time() + BUDGET_MS * G_TIME_SPAN_MILLISECOND;
    charon->behind = false;
    GHashTableIter each;
    void *connection = NULL;
    g_hash_table_iter_init(&each, roster->connections);
    while (g_hash_table_iter_next(&each, NULL, &connection))
        load(charon, connection, held);
    if (roster->staging)
        return false;

    unload_unwanted(charon, roster, held->connections, "unload-conn", "name");
    unload_unwanted(charon, roster, held->keys, "unload-shared", "id");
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

    /* Under an IKE SA that works, a failure concerns only the tunnels that were asked for. */
    if (loaded != NULL && loaded->failure != NULL && (awaited || !loaded->established)) {
        *detail = loaded->failure;
        return TUNNEL_DOWN;
    }
    return awaited ? TUNNEL_CONNECTING : TUNNEL_IDLE;
}
