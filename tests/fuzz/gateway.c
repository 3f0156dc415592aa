#include "snmp/requests.h"

#include "daemon/commit.h"
#include "gateway.h"
#include "mib.h"
#include "mock_charon.h"
#include "mock_kernel.h"
#include "script.h"

#include <glib/gstdio.h>
#include <stdlib.h>

enum { TURNS = 3, TURN_SECONDS = 14 };

static struct options options;
static struct agent *agent;
static struct live *live;
static gint64 now;

gint64 __wrap_g_get_monotonic_time(void)
{
    return ++now;
}

guint __wrap_g_timeout_add(guint milliseconds G_GNUC_UNUSED, GSourceFunc function, void *data)
{
    return g_idle_add_full(G_PRIORITY_DEFAULT, function, data, NULL);
}

bool __wrap_defences_switch(struct defences *defences G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
    return true;
}

void __wrap_defences_restore(struct defences *defences G_GNUC_UNUSED)
{
}

bool __wrap_defences_show(struct defences *defences G_GNUC_UNUSED,
                          const struct row *row G_GNUC_UNUSED,
                          const struct column *column G_GNUC_UNUSED,
                          struct value *value G_GNUC_UNUSED)
{
    return false;
}

static void on_log(const char *domain G_GNUC_UNUSED, GLogLevelFlags level, const char *message,
                   void *data G_GNUC_UNUSED)
{
    if ((level & G_LOG_FLAG_FATAL) != 0 || g_getenv("FUZZ_LOG") != NULL)
        g_printerr("%s\n", message);
}

static void empty_directory(void)
{
    g_autoptr(GDir) directory = g_dir_open(options.state_dir, 0, NULL);
    for (const char *name = NULL; (name = g_dir_read_name(directory)) != NULL;) {
        g_autofree char *path = g_build_filename(options.state_dir, name, NULL);
        g_remove(path);
    }
}

static void remove_directory(void)
{
    empty_directory();
    g_rmdir(options.state_dir);
}

static char *prepare(void)
{
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
    g_log_set_default_handler(on_log, NULL);
    char directory[] = "/dev/shm/palisade-fuzz-XXXXXX"; /* a disk would make each SET wait */
    g_assert_nonnull(g_mkdtemp(directory));
    char *argv[] = {"fuzz",        "--backend", "nftables",      "--vici",  directory,
                    "--state-dir", directory,   "--snmpd-state", directory, NULL};
    g_assert_true(options_parse(&options, G_N_ELEMENTS(argv) - 1, argv, NULL));
    atexit(remove_directory);
    return g_build_filename(directory, "state.db", NULL);
}

const char *gateway_wipe(void)
{
    static char *path;
    if (path == NULL)
        path = prepare();
    empty_directory();
    now = G_TIME_SPAN_HOUR;
    kernel_reset(NULL);
    charon_reset(NULL);
    return path;
}

bool gateway_start(void)
{
    g_autoptr(GError) error = NULL;
    agent = agent_start(&options, &error);
    if (agent == NULL) {
        g_message("%s", error->message);
        return false;
    }
    live = live_new(agent);
    return true;
}

void gateway_stop(void)
{
    g_clear_pointer(&live, live_free);
    g_clear_pointer(&agent, agent_stop);
}

void gateway_wait(void)
{
    kernel_announce();
    charon_announce();
    for (unsigned turn = 0; turn < TURNS; turn++) {
        now += TURN_SECONDS * G_TIME_SPAN_SECOND;
        g_main_context_iteration(NULL, FALSE);
    }
}

static bool run_phase(netsnmp_agent_request_info *info, int mode)
{
    netsnmp_agent_session *session = info->asp;
    info->mode = mode;
    requests_set(agent, info, session->requests);
    live_invalidate(live);
    for (int i = 0; i < session->vbcount; i++)
        if (session->requests[i].status != SNMP_ERR_NOERROR)
            return false;
    return true;
}

static struct digest digest_of_rows(void)
{
    struct digest digest = agent->ledger.digest;
    digest_store(&digest, agent->store);
    return digest;
}

static bool set(netsnmp_variable_list *list, bool undone)
{
    netsnmp_agent_session session = {.vbcount = count_varbinds(list)};
    netsnmp_agent_request_info info = {.asp = &session};
    g_autofree netsnmp_request_info *requests = g_new0(netsnmp_request_info, session.vbcount);
    for (int i = 0; i < session.vbcount; i++, list = list->next_variable)
        requests[i] = (netsnmp_request_info){.requestvb = list, .agent_req_info = &info};
    session.requests = requests;

    struct digest before = agent->ledger.digest;
    bool checked = run_phase(&info, MODE_SET_RESERVE1) && run_phase(&info, MODE_SET_RESERVE2);
    bool applied = checked && run_phase(&info, MODE_SET_ACTION);
    bool stands = applied && !undone;
    run_phase(&info, stands ? MODE_SET_COMMIT : checked ? MODE_SET_UNDO : MODE_SET_FREE);

    /* The digest follows the rows, and a SET that does not stand leaves no trace in them. */
    struct digest after = digest_of_rows();
    g_assert_cmpmem(&after, sizeof after, &agent->ledger.digest, sizeof after);
    if (!stands)
        g_assert_cmpmem(&after, sizeof after, &before, sizeof before);
    return applied;
}

unsigned gateway_run(const GPtrArray *script)
{
    unsigned refused = 0;
    netsnmp_variable_list *list = NULL;
    for (unsigned i = 0; i <= script->len; i++) {
        const char *line = i < script->len ? script->pdata[i] : "";
        if (script_add_varbind(&list, line))
            continue;
        refused += list != NULL && !set(list, g_str_equal(line, "undo"));
        g_clear_pointer(&list, snmp_free_varbind);
        if (g_str_equal(line, "wait"))
            gateway_wait();
        if (g_str_equal(line, "restart")) {
            gateway_stop();
            g_assert_true(gateway_start()); /* whatever it has accepted, it can read again */
        }
    }
    return refused;
}

void gateway_load(const char *name)
{
    g_autoptr(GPtrArray) script = lines_in_corpus(name);
    g_assert_cmpuint(gateway_run(script), ==, 0);
}

/* They are constants, and would take most of the time. */
static void skip_capabilities(netsnmp_variable_list *binding)
{
    const struct column *column = &palisadeCapabilityNumber;
    size_t shared = 0;
    while (shared < MIN(binding->name_length, column->oid_length - 1) &&
           binding->name[shared] == column->oid[shared])
        shared++;
    if (shared == column->oid_length - 1)
        binding->name[shared] = UINT32_MAX;
}

void gateway_walk(void)
{
    struct instance root = {(uint32_t[]){1}, 1};
    netsnmp_variable_list *binding = NULL;
    snmp_varlist_add_variable(&binding, (oid[]){1, 3}, 2, ASN_NULL, NULL, 0);
    for (int order = 1; order != 0;) {
        oid former[MAX_OID_LEN];
        size_t length = binding->name_length;
        memcpy(former, binding->name, length * sizeof *former);
        requests_get_next(live, &root, &(netsnmp_request_info){.requestvb = binding});
        order = snmp_oid_compare(binding->name, binding->name_length, former, length);
        g_assert_cmpint(order, >=, 0);
        skip_capabilities(binding);
    }
    snmp_free_varbind(binding);
}
