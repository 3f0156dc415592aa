/* palisade-agent: enforces RFC 4807's tables on a Linux gateway. See docs/architecture.md. */
#include "daemon/agent.h"
#include "daemon/privileges.h"
#include "daemon/release.h"
#include "setup/setup.h"
#include "snmp/subagent.h"

#include <glib-unix.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { EXIT_USAGE = 2, KEPT_HEAP_BYTES = 8 << 20 };

/* Net-SNMP blocks while snmpd is frozen, so it has a thread of its own. Only one thread runs the
 * agent's code at a time: the main one holds this lock whenever it is not waiting. */
static GMutex agent_lock;

static gint poll_unlocked(GPollFD *fds, guint count, gint timeout)
{
    g_mutex_unlock(&agent_lock);
    gint ready = g_poll(fds, count, timeout);
    g_mutex_lock(&agent_lock);
    return ready;
}

static void write_log(const char *domain G_GNUC_UNUSED, GLogLevelFlags level, const char *message,
                      void *data G_GNUC_UNUSED)
{
    const char *label = "";
    if (level & (G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL))
        label = "CRITICAL: ";
    else if (level & G_LOG_LEVEL_WARNING)
        label = "warning: ";
    if ((level & G_LOG_LEVEL_DEBUG) == 0)
        fprintf(stderr, "palisade-agent: %s%s\n", label, message);
}

static gboolean on_signal(void *loop)
{
    g_main_loop_quit(loop);
    return G_SOURCE_CONTINUE;
}

static void serve(struct agent *agent)
{
    g_autoptr(GMainLoop) loop = g_main_loop_new(NULL, FALSE);
    guint signals[] = {g_unix_signal_add(SIGTERM, on_signal, loop),
                       g_unix_signal_add(SIGINT, on_signal, loop)};
    g_main_context_set_poll_func(NULL, poll_unlocked);

    g_mutex_lock(&agent_lock);
    struct subagent *subagent = subagent_start(agent, &agent_lock);
    g_main_loop_run(loop);
    g_mutex_unlock(&agent_lock);
    subagent_stop(subagent);

    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        g_source_remove(signals[i]);
}

static int run(const struct options *options)
{
    g_autoptr(GError) error = NULL;
    struct agent *agent = agent_start(options, &error);
    if (agent == NULL) {
        g_message("%s", error->message);
        return EXIT_FAILURE;
    }
    bool ready =
        privileges_drop(options, &error) && (!options->release || agent_release(agent, &error));
    int status = !ready || (options->once && agent->enforcer.failure) ? EXIT_FAILURE : EXIT_SUCCESS;
    if (!ready)
        g_message("%s", error->message);
    else if (!options->once)
        serve(agent);
    agent_stop(agent);
    return status;
}

static int run_setup(int argc, char **argv)
{
    struct setup_options options;
    g_autoptr(GError) error = NULL;
    int status = EXIT_SUCCESS;
    if (!setup_options_parse(&options, argc, argv, &error))
        status = EXIT_USAGE;
    else if (options.help)
        setup_options_print_help();
    else if (!setup_run(&options, &error))
        status = EXIT_FAILURE;
    if (error)
        g_message("%s", error->message);
    return status;
}

int main(int argc, char **argv)
{
    g_log_set_default_handler(write_log, NULL);
    signal(SIGPIPE, SIG_IGN); /* snmpd or charon may go at any moment */
    umask(077);
    if (argc > 1 && g_str_equal(argv[1], "setup"))
        return run_setup(argc - 1, argv + 1);

    /* Net-SNMP copies each variable of a SET several times, at a kilobyte a copy. Keep that memory
     * between SETs, rather than fault it in again for each. */
    mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_BYTES);
    mallopt(M_TOP_PAD, KEPT_HEAP_BYTES / 4);

    struct options options;
    g_autoptr(GError) error = NULL;
    int status = EXIT_SUCCESS;
    if (!options_parse(&options, argc, argv, &error)) {
        g_message("%s", error->message);
        status = EXIT_USAGE;
    } else if (options.help) {
        options_print_help();
    } else if (options.version) {
        puts("palisade-agent " PALISADE_VERSION);
    } else {
        status = run(&options);
    }
    options_clear(&options);
    return status;
}
