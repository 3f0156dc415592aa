#include "ipsec/charon_private.h"

#include "ipsec/connection.h"
#include "ipsec/coverage.h"
#include "ipsec/failures.h"
#include "ipsec/history.h"

#include <string.h>

/* In seconds. By default charon repeats a request after 4, 11, 24, 47 and 89 s, and gives up after
 * 165 s. Giving up sooner, and starting afresh, keeps the gaps short. */
enum {
    FIRST_ANSWER_PATIENCE = 12,
    ANSWER_PATIENCE = 26,
    LARVAL_PATIENCE = 2,
    RETRY_GAP_MAX = 8,
    STOPPING_PERIOD = 5, /* from charon closing its SAs to closing its socket */
};

enum {
    STARTS_PER_AUDIT = 32, /* each makes the agent wait for a Diffie-Hellman key */
    RESUME_STARTS = 8,     /* after these, a tunnel that is not always up waits for a packet */
};

/* Times are monotonic seconds. */
struct effort {
    int64_t last_up;
    bool resume;
    int64_t next_start;
    unsigned starts; /* since it was last up */
    bool awaited;
};

/* How an IKE SA looked in one audit. */
struct sighting {
    unsigned children;
    bool waiting;          /* for the peer */
    int64_t since;         /* when those two last changed */
    uint64_t hollow_child; /* the id of the first that the kernel lacks, or 0 */
    bool broken;
};

struct supervisor {
    struct vici *vici;
    GHashTable *loaded;
    GHashTable *efforts;   /* by tunnel number */
    GHashTable *sightings; /* by the IKE SA's id */
    int64_t last_run;
};

struct round {
    struct supervisor *supervisor;
    struct roster *roster;
    const struct snapshot *kernel;
    GHashTable *inbound_spis; /* in the kernel */
    GHashTable *former_sightings;
    GHashTable *children; /* for each struct tracked, an array of those that are installed */
    int64_t now;
    unsigned starts;
    bool more;
};

static GHashTable *table_by_number(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

struct supervisor *supervisor_new(struct vici *vici, GHashTable *loaded)
{
    struct supervisor *supervisor = g_new0(struct supervisor, 1);
    supervisor->vici = vici;
    supervisor->loaded = loaded;
    supervisor->efforts = table_by_number();
    supervisor->sightings = table_by_number();
    return supervisor;
}

void supervisor_free(struct supervisor *supervisor)
{
    g_hash_table_unref(supervisor->efforts);
    g_hash_table_unref(supervisor->sightings);
    g_free(supervisor);
}

static struct effort *effort_for(struct supervisor *supervisor, unsigned tunnel)
{
    struct effort *effort = g_hash_table_lookup(supervisor->efforts, GUINT_TO_POINTER(tunnel));
    if (effort == NULL) {
        effort = g_new0(struct effort, 1);
        g_hash_table_insert(supervisor->efforts, GUINT_TO_POINTER(tunnel), effort);
    }
    return effort;
}

void supervisor_resume(struct supervisor *supervisor, unsigned tunnel)
{
    *effort_for(supervisor, tunnel) = (struct effort){.resume = true};
}

/* An IKE SA goes at once, after one notice to the peer. A child SA goes when the peer agrees. */
static void terminate(struct supervisor *supervisor, GByteArray *request)
{
    vici_put(request, "force", "yes");
    vici_put(request, "timeout", "-1");
    vici_command(supervisor->vici, "terminate", request, NULL);
}

void supervisor_end_sessions(struct supervisor *supervisor, const struct connection *connection)
{
    g_autoptr(GByteArray) request = g_byte_array_new();
    vici_put(request, "ike", "%s", connection->name);
    terminate(supervisor, request);
}

void supervisor_command(struct supervisor *supervisor, const struct tracked *tracked,
                        enum tunnel_command command)
{
    if (command == COMMAND_INITIATE) {
        if (!tracked_is_up(tracked))
            supervisor_resume(supervisor, tracked->tunnel->number);
        return;
    }
    g_autoptr(GByteArray) request = g_byte_array_new();
    vici_put(request, "ike", "%s", tracked->connection->name);
    if (command == COMMAND_REKEY || tracked->connection->members->len > 1)
        vici_put(request, "child", "%s", tracked->child_name);
    if (command == COMMAND_REKEY) {
        vici_command(supervisor->vici, "rekey", request, NULL);
        return;
    }
    *effort_for(supervisor, tracked->tunnel->number) = (struct effort){0};
    terminate(supervisor, request);
}

static void resume_if_lately_up(void *tunnel, void *value, void *data)
{
    const struct effort *effort = value;
    struct supervisor *supervisor = data;
    if (effort->last_up != 0 && effort->last_up + STOPPING_PERIOD >= supervisor->last_run)
        supervisor_resume(supervisor, GPOINTER_TO_UINT(tunnel));
}

void supervisor_note_loss(struct supervisor *supervisor)
{
    g_hash_table_foreach(supervisor->efforts, resume_if_lately_up, supervisor);
    g_hash_table_remove_all(supervisor->sightings);
}

bool supervisor_is_awaited(const struct supervisor *supervisor, unsigned tunnel)
{
    const struct effort *effort =
        g_hash_table_lookup(supervisor->efforts, GUINT_TO_POINTER(tunnel));
    return effort != NULL && effort->awaited;
}

static bool in_state(const struct vici_node *sa, const char *state)
{
    return strcmp(vici_text(sa, "state"), state) == 0;
}

static unsigned tunnel_of(const struct vici_node *child)
{
    return reqid_tunnel((uint32_t)vici_number(child, "reqid", 10));
}

static void end_sa(struct round *round, const char *selector, const struct vici_node *sa)
{
    g_autoptr(GByteArray) request = g_byte_array_new();
    vici_put(request, selector, "%s", vici_text(sa, "uniqueid"));
    terminate(round->supervisor, request);
}

static void end_session(struct round *round, const struct vici_node *session)
{
    end_sa(round, "ike-id", session);
    vici_each (child, vici_find(session, "child-sas"))
        supervisor_resume(round->supervisor, tunnel_of(child));
}

static bool lacks_policies(const struct round *round, const struct tracked *tracked)
{
    unsigned needed = 1U << XFRM_POLICY_IN | 1U << XFRM_POLICY_OUT;
    if (!tracked->tunnel->transport)
        needed |= 1U << XFRM_POLICY_FWD;
    const struct loaded *loaded =
        g_hash_table_lookup(round->supervisor->loaded, tracked->connection->name);
    return !loaded->in_flux && (tracked->found.charon_policies & needed) != needed;
}

/* charon does not notice when something removes its SAs or policies from the kernel. */
static bool is_hollow(const struct round *round, const struct vici_node *child)
{
    const struct tracked *tracked = roster_find(round->roster, tunnel_of(child));
    if (tracked == NULL || tracked->connection == NULL || !in_state(child, "INSTALLED"))
        return false;
    void *spi = GUINT_TO_POINTER(vici_number(child, "spi-in", 16));
    return !g_hash_table_contains(round->inbound_spis, spi) || !tracked->found.has_outbound ||
           lacks_policies(round, tracked);
}

static bool is_waiting(const struct vici_node *session)
{
    return vici_find(session, "tasks-active") != NULL || in_state(session, "CONNECTING") ||
           in_state(session, "CREATED");
}

static struct sighting *sight(struct round *round, const struct vici_node *session)
{
    struct sighting *present = g_new(struct sighting, 1);
    *present = (struct sighting){.since = round->now, .waiting = is_waiting(session)};
    vici_each (child, vici_find(session, "child-sas")) {
        present->children++;
        if (present->hollow_child == 0 && is_hollow(round, child))
            present->hollow_child = vici_number(child, "uniqueid", 10);
    }

    void *id = GUINT_TO_POINTER(vici_number(session, "uniqueid", 10));
    const struct sighting *former = g_hash_table_lookup(round->former_sightings, id);
    if (former != NULL && former->children == present->children &&
        (former->waiting == present->waiting || present->children == 0))
        present->since = former->since;

    /* A child that looks hollow only once was younger than the snapshot. */
    present->broken = former != NULL && present->hollow_child != 0 &&
                      present->hollow_child == former->hollow_child;
    round->more |= present->hollow_child != 0;
    g_hash_table_insert(round->supervisor->sightings, id, present);
    return present;
}

static bool should_end(struct round *round, const struct connection *connection,
                       struct loaded *loaded, const struct vici_node *session)
{
    const struct sighting *seen = sight(round, session);
    vici_each (child, seen->broken ? vici_find(session, "child-sas") : NULL) {
        if (is_hollow(round, child))
            tracked_note_repair(roster_find(round->roster, tunnel_of(child)),
                                "its SAs or XFRM policies");
    }
    if (seen->broken || loaded->outdated)
        return true;

    int64_t unchanged = round->now - seen->since;
    if (!seen->waiting) {
        uint32_t idle = connection->tunnel->ike.terms.idle_seconds;
        return seen->children == 0 && idle != 0 && unchanged >= idle;
    }
    bool answered = vici_number(session, "responder-spi", 16) != 0;
    if (unchanged < (answered ? ANSWER_PATIENCE : FIRST_ANSWER_PATIENCE))
        return false;
    loaded->failure = failure_silence;
    return true;
}

static void note_child(struct round *round, struct tracked *tracked, const struct vici_node *child)
{
    tracked->found.has_child = true;
    if (!in_state(child, "INSTALLED"))
        return;
    if (!g_hash_table_contains(round->children, tracked))
        g_hash_table_insert(round->children, tracked, g_ptr_array_new());
    g_ptr_array_add(g_hash_table_lookup(round->children, tracked), (void *)child);
}

static void find_gap(void *key, void *children, void *data G_GNUC_UNUSED)
{
    struct tracked *tracked = key;
    g_free(tracked->gap);
    tracked->gap = coverage_gap(tracked->tunnel, children);
}

static void tend_session(struct round *round, const struct vici_node *session)
{
    const struct connection *connection =
        g_hash_table_lookup(round->roster->connections, session->name);
    struct loaded *loaded = g_hash_table_lookup(round->supervisor->loaded, session->name);
    if (connection == NULL || should_end(round, connection, loaded, session)) {
        end_session(round, session);
        return;
    }
    loaded->established |= in_state(session, "ESTABLISHED");
    loaded->busy |= is_waiting(session);

    vici_each (child, vici_find(session, "child-sas")) {
        struct tracked *tracked = roster_find(round->roster, tunnel_of(child));
        if (in_state(child, "DELETING") || in_state(child, "DELETED"))
            continue;
        if (tracked != NULL && tracked->connection == connection &&
            strcmp(tracked->child_name, vici_text(child, "name")) == 0) {
            note_child(round, tracked, child);
        } else {
            end_sa(round, "child-id", child);
            supervisor_resume(round->supervisor, tunnel_of(child));
        }
    }
}

static void order(struct round *round, const char *command, const struct tracked *tracked)
{
    g_autoptr(GByteArray) request = g_byte_array_new();
    vici_put(request, "ike", "%s", tracked->connection->name);
    vici_put(request, "child", "%s", tracked->child_name);
    vici_put(request, "timeout", "-1");
    vici_command(round->supervisor->vici, command, request, NULL);
}

/* Before 6.0.2, charon never counts a packet's call for a labelled child as answered, and ignores
 * all later ones for as long as the IKE SA lasts. */
static bool is_unheard(const struct tracked *tracked, const struct loaded *loaded)
{
    return tracked->tunnel->child.label != NULL && tracked->found.has_larval && loaded->established;
}

static void tend_tunnel(struct round *round, const struct tracked *tracked)
{
    const struct tunnel *tunnel = tracked->tunnel;
    const struct loaded *loaded =
        g_hash_table_lookup(round->supervisor->loaded, tracked->connection->name);
    struct effort *effort = effort_for(round->supervisor, tunnel->number);
    if (tracked->found.has_child || (tracked_is_up(tracked) && !effort->resume)) {
        *effort = (struct effort){.last_up = round->now};
        return;
    }
    if (tunnel->peer.size == 0 || tracked->found.refused)
        return;
    if (lacks_policies(round, tracked))
        order(round, "install", tracked);

    effort->awaited |= tracked->found.has_larval;
    effort->resume &= effort->starts < RESUME_STARTS;
    bool wanted = tunnel->child.always_up || effort->resume || is_unheard(tracked, loaded);
    if (!wanted || loaded->busy || round->now < effort->next_start)
        return;
    if (round->starts++ >= STARTS_PER_AUDIT) {
        round->more = true;
        return;
    }
    order(round, "initiate", tracked);
    effort->awaited = true;
    effort->starts++;
    effort->next_start = round->now + MIN(2 * (int64_t)effort->starts, RETRY_GAP_MAX);
}

/* While a larval SA stands, which is for 165 s by default, no packet can ask for the tunnel. */
static void remove_stale_larvals(const struct round *round)
{
    uint64_t now = (uint64_t)g_get_real_time() / G_USEC_PER_SEC;
    for (unsigned i = 0; i < round->kernel->sas->len; i++) {
        const struct kernel_sa *sa = &g_array_index(round->kernel->sas, struct kernel_sa, i);
        if (!sa->larval || sa->added + LARVAL_PATIENCE > now ||
            !roster_negotiates(round->roster, sa->tunnel))
            continue;
        const char *name = roster_find(round->roster, sa->tunnel)->connection->name;
        const struct loaded *loaded = g_hash_table_lookup(round->supervisor->loaded, name);
        if (!loaded->busy)
            xfrm_delete_sa(round->kernel->xfrm, sa);
    }
}

static gboolean is_gone(void *tunnel, void *effort G_GNUC_UNUSED, void *roster)
{
    return !roster_negotiates(roster, GPOINTER_TO_UINT(tunnel));
}

static void forget_outdated(void *name G_GNUC_UNUSED, void *value, void *data G_GNUC_UNUSED)
{
    struct loaded *loaded = value;
    if (loaded->outdated)
        loaded->outdated = loaded->orphaned = false;
}

bool supervisor_run(struct supervisor *supervisor, struct roster *roster,
                    const struct snapshot *kernel, const GPtrArray *sessions)
{
    g_autoptr(GHashTable) inbound_spis = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < kernel->sas->len; i++) {
        const struct kernel_sa *sa = &g_array_index(kernel->sas, struct kernel_sa, i);
        if (sa->inbound)
            g_hash_table_add(inbound_spis, GUINT_TO_POINTER(sa->spi));
    }
    g_autoptr(GHashTable) former = supervisor->sightings;
    supervisor->sightings = table_by_number();
    supervisor->last_run = seconds_now();
    g_autoptr(GHashTable) children =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    struct round round = {supervisor,          roster, kernel, inbound_spis, former, children,
                          .now = seconds_now()};

    for (unsigned i = 0; i < sessions->len; i++) {
        vici_each (session, sessions->pdata[i]) {
            if (g_str_has_prefix(session->name, CONNECTION_PREFIX))
                tend_session(&round, session);
        }
    }
    for (unsigned i = 0; i < roster->tracked->len; i++) {
        const struct tracked *tracked = roster->tracked->pdata[i];
        if (tracked->connection != NULL)
            tend_tunnel(&round, tracked);
    }
    g_hash_table_foreach(children, find_gap, NULL);
    remove_stale_larvals(&round);
    g_hash_table_foreach(supervisor->loaded, forget_outdated, NULL);
    g_hash_table_foreach_remove(supervisor->efforts, is_gone, roster);
    return round.more;
}
