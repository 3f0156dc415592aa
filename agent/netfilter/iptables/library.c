#include "netfilter/iptables/library.h"

#include "base/error.h"
#include "base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <libiptc/libip6tc.h>
#include <libiptc/libiptc.h>
#include <libkmod.h>
#include <sys/file.h>
#include <unistd.h>

enum { LOCK_PATIENCE_MS = 3000, LOCK_POLL_MS = 10 };

/* The calls that take an entry differ only in its type. */
#define ADAPT(lib, entry_type)                                                                     \
    static const void *lib##_first(const char *chain, struct xtc_handle *handle)                   \
    {                                                                                              \
        return lib##_first_rule(chain, handle);                                                    \
    }                                                                                              \
    static const void *lib##_next(const void *entry, struct xtc_handle *handle)                    \
    {                                                                                              \
        return lib##_next_rule(entry, handle);                                                     \
    }                                                                                              \
    static const char *lib##_target(const void *entry, struct xtc_handle *handle)                  \
    {                                                                                              \
        return lib##_get_target(entry, handle);                                                    \
    }                                                                                              \
    static struct counter lib##_counter(const void *entry)                                         \
    {                                                                                              \
        const struct xt_counters *counters = &((const struct entry_type *)entry)->counters;        \
        return (struct counter){counters->pcnt, counters->bcnt};                                   \
    }                                                                                              \
    static int lib##_insert(const char *chain, const void *entry, unsigned position,               \
                            struct xtc_handle *handle)                                             \
    {                                                                                              \
        return lib##_insert_entry(chain, entry, position, handle);                                 \
    }

ADAPT(iptc, ipt_entry)
ADAPT(ip6tc, ip6t_entry)

#define LIBRARY(lib, command)                                                                      \
    {                                                                                              \
        command, lib##_init, lib##_commit, lib##_free, lib##_strerror, lib##_first_chain,          \
            lib##_next_chain, lib##_is_chain, lib##_create_chain, lib##_flush_entries,             \
            lib##_delete_chain, lib##_first, lib##_next, lib##_target, lib##_counter,              \
            lib##_insert, lib##_delete_num_entry                                                   \
    }

const struct library libraries[FAMILY_COUNT] = {
    LIBRARY(iptc, "iptables-legacy"),
    LIBRARY(ip6tc, "ip6tables-legacy"),
};

static const struct {
    int domain, level;
    const char *module, *names;
} kernels[FAMILY_COUNT] = {
    {AF_INET, IPPROTO_IP, "ip_tables", "/proc/net/ip_tables_names"},
    {AF_INET6, IPPROTO_IPV6, "ip6_tables", "/proc/net/ip6_tables_names"},
};

void xtables_load(enum family family)
{
    if (access(kernels[family].names, F_OK) == 0)
        return;
    struct kmod_ctx *context = kmod_new(NULL, NULL);
    struct kmod_module *module = NULL;
    if (context && kmod_module_new_from_name(context, kernels[family].module, &module) == 0)
        kmod_module_probe_insert_module(module, KMOD_PROBE_APPLY_BLACKLIST, NULL, NULL, NULL, NULL);
    kmod_module_unref(module);
    kmod_unref(context);
}

GStrv xtables_names(enum family family)
{
    g_autofree char *text = NULL;
    g_file_get_contents(kernels[family].names, &text, NULL, NULL);
    return g_strsplit(text ? g_strchomp(text) : "", "\n", 0);
}

uint64_t xtables_shape(enum family family, const char *table)
{
    g_auto(GStrv) names = xtables_names(family);
    if (!g_strv_contains((const char *const *)names, table))
        return 0;
    struct ipt_getinfo info; /* ip6t_getinfo is the same, and so is the option's number */
    socklen_t size = sizeof info;
    memset(&info, 0, sizeof info);
    g_strlcpy(info.name, table, sizeof info.name);

    int fd = socket(kernels[family].domain, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW);
    bool read =
        fd >= 0 && getsockopt(fd, kernels[family].level, IPT_SO_GET_INFO, &info, &size) == 0;
    if (fd >= 0)
        close(fd);
    return read ? hash_bytes(0, &info, sizeof info) : 0;
}

int xtables_lock(GError **error)
{
    const char *path = g_getenv("XTABLES_LOCKFILE");
    if (path == NULL || *path == '\0')
        path = "/run/xtables.lock";
    int fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0) {
        fail(error, "%s: %s. The agent must run as root.", path, g_strerror(errno));
        return -1;
    }
    for (int waited = 0; flock(fd, LOCK_EX | LOCK_NB) != 0; waited += LOCK_POLL_MS) {
        if (waited >= LOCK_PATIENCE_MS) {
            fail(error, "another program holds %s. Try again when it has finished.", path);
            close(fd);
            return -1;
        }
        g_usleep(LOCK_POLL_MS * G_TIME_SPAN_MILLISECOND);
    }
    return fd;
}
