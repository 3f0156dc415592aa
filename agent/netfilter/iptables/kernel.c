#include "netfilter/iptables/kernel.h"

#include "base/error.h"
#include "base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <libkmod.h>
#include <linux/netfilter_ipv4/ip_tables.h>
#include <sys/file.h>
#include <unistd.h>

enum { LOCK_PATIENCE_MS = 3000, LOCK_POLL_MS = 10 };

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

static int open_socket(enum family family)
{
    return socket(kernels[family].domain, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW);
}

static bool close_socket(int fd, int result)
{
    int saved = errno;
    close(fd);
    errno = saved;
    return result == 0;
}

bool xtables_get(enum family family, int option, void *data, size_t size)
{
    int fd = open_socket(family);
    socklen_t length = (socklen_t)size;
    return fd >= 0 &&
           close_socket(fd, getsockopt(fd, kernels[family].level, option, data, &length));
}

bool xtables_set(enum family family, int option, const void *data, size_t size)
{
    int fd = open_socket(family);
    return fd >= 0 &&
           close_socket(fd, setsockopt(fd, kernels[family].level, option, data, (socklen_t)size));
}

uint64_t xtables_shape(enum family family, const char *table)
{
    g_auto(GStrv) names = xtables_names(family);
    if (!g_strv_contains((const char *const *)names, table))
        return 0;
    struct ipt_getinfo info = {0};
    g_strlcpy(info.name, table, sizeof info.name);
    if (!xtables_get(family, IPT_SO_GET_INFO, &info, sizeof info))
        return 0;
    return hash_bytes(0, info.hook_entry, sizeof info - offsetof(struct ipt_getinfo, hook_entry));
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
