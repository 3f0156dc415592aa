#include "snmp/requests.h"

#include "daemon/commit.h"
#include "mib.h"
#include "snmp/listeners.h"
#include "snmp/notifications.h"
#include "snmp/subagent.h"

#include <poll.h>
#include <sys/eventfd.h>

#define NAME "palisade-agent"
enum { RECONNECT_SECONDS = 1 };

struct subagent {
    struct agent *agent;
    GMutex *lock;
    struct live *live;
    GThread *thread;
    int stop_event;
    bool stopping, connected;
    int new_socket; /* of a session whose peer has not been looked at; otherwise -1 */
    netsnmp_callback library_on_packet;
};

#ifdef __SANITIZE_ADDRESS__
/* Net-SNMP 5.9.3 loses a socket address each time that snmpd exits with a message unread. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libnetsnmp.so";
}
#endif

/* Net-SNMP frees the argument of a callback when it shuts down, so the callbacks use this. */
static struct subagent *self;

static int on_request(netsnmp_mib_handler *handler G_GNUC_UNUSED,
                      netsnmp_handler_registration *registration, netsnmp_agent_request_info *info,
                      netsnmp_request_info *requests)
{
    g_mutex_lock(self->lock);
    if (info->mode == MODE_GET) {
        requests_get(self->live, requests);
    } else if (info->mode == MODE_GETNEXT) {
        requests_get_next(self->live, registration->my_reg_void, requests);
    } else {
        requests_set(self->agent, info, requests);
        live_invalidate(self->live);
    }
    g_mutex_unlock(self->lock);
    return SNMP_ERR_NOERROR;
}

/* Net-SNMP has one setting both for how soon to reconnect and for how often to ping. A ping would
 * give up on an snmpd that is only slow, and a closed socket needs none. So the setting is zero at
 * the moment after connecting when the library would start to ping. */
static void set_interval(int seconds)
{
    netsnmp_ds_set_int(NETSNMP_DS_APPLICATION_ID, NETSNMP_DS_AGENT_AGENTX_PING_INTERVAL, seconds);
}

static int socket_of(netsnmp_session *session)
{
    return snmp_sess_transport(snmp_sess_pointer(session))->sock;
}

/* An snmpd that tires of waiting for a SET sends its next phase and hangs up. Net-SNMP would begin
 * that phase with the one before unfinished, and free the SET twice. Nobody waits for an answer by
 * then, so the request is dropped, and on_disconnect ends the SET. */
static int on_packet(int operation, netsnmp_session *session, int id, netsnmp_pdu *pdu, void *data)
{
    if (operation == NETSNMP_CALLBACK_OP_RECEIVED_MESSAGE) {
        struct pollfd peer = {.fd = socket_of(session), .events = POLLRDHUP};
        if (poll(&peer, 1, 0) > 0)
            return 1;
    }
    return self->library_on_packet(operation, session, id, pdu, data);
}

static int on_connect(int major G_GNUC_UNUSED, int minor G_GNUC_UNUSED, void *opened,
                      void *data G_GNUC_UNUSED)
{
    netsnmp_session *session = opened;
    self->library_on_packet = session->callback;
    session->callback = on_packet;
    session->retries = 0; /* a stream loses nothing, and a slow snmpd would send every copy on */
    set_interval(0);
    /* A session that died while it opened leaves a second timer to reconnect, and one that died
     * while it registered leaves subtrees that count as registered. */
    snmp_alarm_unregister_all();
    register_mib_detach();
    self->connected = true;
    self->new_socket = socket_of(session);
    return 0;
}

static int on_disconnect(int major G_GNUC_UNUSED, int minor G_GNUC_UNUSED,
                         void *session G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    set_interval(RECONNECT_SECONDS); /* it is still zero if the subtrees were being registered */
    self->connected = false;
    self->new_socket = -1;
    g_mutex_lock(self->lock);
    commit_end(self->agent);
    g_mutex_unlock(self->lock);
    return 0;
}

static int on_log(int major G_GNUC_UNUSED, int minor G_GNUC_UNUSED, void *entry,
                  void *data G_GNUC_UNUSED)
{
    g_autofree char *line = g_strdup(((struct snmp_log_message *)entry)->msg);
    g_message("%s", g_strchomp(line));
    return 0;
}

static void on_stop(int fd G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    self->stopping = true;
}

/* Only wakes the thread, which then looks at the queue. */
static void on_notification(int fd, void *data G_GNUC_UNUSED)
{
    eventfd_t count = 0;
    eventfd_read(fd, &count);
}

static void configure(const char *socket)
{
    /* The agent's descriptors are compiled in, and its settings are its own: read no files. */
    netsnmp_set_mib_directory("");
    set_persistent_directory(self->agent->options->state_dir); /* it makes one regardless */
    netsnmp_config_remember((char[]){"mibs :"});
    netsnmp_ds_set_boolean(NETSNMP_DS_LIBRARY_ID, NETSNMP_DS_LIB_DONT_READ_CONFIGS, 1);
    netsnmp_ds_set_boolean(NETSNMP_DS_LIBRARY_ID, NETSNMP_DS_LIB_DONT_PERSIST_STATE, 1);
    netsnmp_ds_set_boolean(NETSNMP_DS_LIBRARY_ID, NETSNMP_DS_LIB_ALARM_DONT_USE_SIG, 1);
    netsnmp_ds_set_boolean(NETSNMP_DS_APPLICATION_ID, NETSNMP_DS_AGENT_NO_CONNECTION_WARNINGS, 1);
    netsnmp_ds_set_string(NETSNMP_DS_APPLICATION_ID, NETSNMP_DS_AGENT_X_SOCKET, socket);
    netsnmp_enable_subagent();

    snmp_enable_calllog();
    snmp_register_callback(SNMP_CALLBACK_LIBRARY, SNMP_CALLBACK_LOGGING, on_log, NULL);
    netsnmp_register_callback(SNMP_CALLBACK_APPLICATION, SNMPD_CALLBACK_INDEX_START, on_connect,
                              NULL, NETSNMP_CALLBACK_HIGHEST_PRIORITY);
    snmp_register_callback(SNMP_CALLBACK_APPLICATION, SNMPD_CALLBACK_INDEX_STOP, on_disconnect,
                           NULL);
}

static void register_subtree(struct instance *root)
{
    oid ids[MAX_OID_LEN];
    for (size_t i = 0; i < root->length; i++)
        ids[i] = root->ids[i];
    netsnmp_handler_registration *registration = netsnmp_create_handler_registration(
        NAME, on_request, ids, root->length, HANDLER_CAN_RWRITE);
    registration->my_reg_void = root;
    netsnmp_register_handler(registration);
}

static void meet_snmpd(void)
{
    g_autoptr(GArray) ports = peer_udp_ports(self->new_socket);
    self->new_socket = -1;
    g_mutex_lock(self->lock);
    agent_learn_snmp_ports(self->agent, ports);
    g_mutex_unlock(self->lock);
}

static void *serve(void *data G_GNUC_UNUSED)
{
    struct instance roots[] = {
        {diffServMultiFieldClfrNextFree.oid, 9}, /* diffServClassifier */
        {spdTrueFilter.oid, 7},                  /* spdMIB, with both action modules */
        {palisadeVersion.oid, 9},                /* palisadeMIB */
    };
    const char *socket = self->agent->options->agentx;
    configure(socket);
    init_agent(NAME);
    for (size_t i = 0; i < G_N_ELEMENTS(roots); i++)
        register_subtree(&roots[i]);
    set_interval(RECONNECT_SECONDS);
    init_snmp(NAME);
    if (!self->connected)
        g_message("waiting for snmpd at %s; its snmpd.conf needs \"master agentx\"", socket);

    register_readfd(self->stop_event, on_stop, NULL);
    const struct notifier *notifier = &self->agent->notifier;
    register_readfd(notifier->event, on_notification, NULL);
    while (!self->stopping) {
        if (self->new_socket >= 0)
            meet_snmpd();
        if (self->connected)
            notifications_send(notifier->waiting);
        set_interval(RECONNECT_SECONDS);
        agent_check_and_process(1);
    }
    unregister_readfd(notifier->event);
    unregister_readfd(self->stop_event);
    snmp_shutdown(NAME);
    shutdown_agent();
    return NULL;
}

struct subagent *subagent_start(struct agent *agent, GMutex *lock)
{
    self = g_new(struct subagent, 1);
    *self = (struct subagent){.agent = agent,
                              .lock = lock,
                              .live = live_new(agent),
                              .stop_event = eventfd(0, EFD_CLOEXEC),
                              .new_socket = -1};
    self->thread = g_thread_new("agentx", serve, NULL);
    return self;
}

void subagent_stop(struct subagent *subagent)
{
    eventfd_write(subagent->stop_event, 1);
    g_thread_join(subagent->thread);
    close(subagent->stop_event);
    live_free(subagent->live);
    g_clear_pointer(&self, g_free);
}
