#include "snmp/listeners.h"

#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

enum { LOCAL_ADDRESS_FIELD = 1, INODE_FIELD = 9 };

/* The targets of the process's descriptors, such as "socket:[4807]". */
static GHashTable *open_files(pid_t pid)
{
    GHashTable *files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree char *directory = g_strdup_printf("/proc/%d/fd", pid);
    g_autoptr(GDir) descriptors = g_dir_open(directory, 0, NULL);
    for (const char *name = NULL; descriptors && (name = g_dir_read_name(descriptors));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        char *target = g_file_read_link(path, NULL);
        if (target)
            g_hash_table_add(files, target);
    }
    return files;
}

static void mark_ports(const char *table, GHashTable *files, gboolean *open)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents(table, &text, NULL, NULL))
        return;
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    for (size_t i = 0; lines[i]; i++) {
        g_auto(GStrv) fields = g_regex_split_simple(" +", g_strstrip(lines[i]), 0, 0);
        if (g_strv_length(fields) <= INODE_FIELD)
            continue;
        g_autofree char *file = g_strdup_printf("socket:[%s]", fields[INODE_FIELD]);
        const char *colon = strchr(fields[LOCAL_ADDRESS_FIELD], ':');
        if (colon && g_hash_table_contains(files, file))
            open[g_ascii_strtoull(colon + 1, NULL, 16) & UINT16_MAX] = TRUE;
    }
}

GArray *peer_udp_ports(int socket)
{
    GArray *ports = g_array_new(FALSE, FALSE, sizeof(uint16_t));
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.pid <= 0)
        return ports;

    g_autoptr(GHashTable) files = open_files(peer.pid);
    g_autofree gboolean *open = g_new0(gboolean, UINT16_MAX + 1);
    mark_ports("/proc/net/udp", files, open);
    mark_ports("/proc/net/udp6", files, open);
    for (uint16_t port = 1; port != 0; port++)
        if (open[port])
            g_array_append_val(ports, port);
    return ports;
}
