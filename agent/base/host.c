#include "base/host.h"

#include "base/error.h"
#include "base/netlink.h"

#include <errno.h>
#include <glib-unix.h>
#include <linux/rtnetlink.h>
#include <string.h>

enum { BUFFER_SIZE = 32768, DUMP_ATTEMPTS = 5 };

static struct address address_in(const struct nlmsghdr *message, size_t offset, uint16_t type)
{
    size_t size = 0;
    const void *bytes = netlink_bytes(message, offset, type, &size);
    return address_from_bytes(bytes, size);
}

static int add_interface(const struct nlmsghdr *message, void *interfaces)
{
    struct ifinfomsg link;
    if (!netlink_header(message, &link, sizeof link))
        return MNL_CB_OK;
    struct interface interface = {
        .index = (unsigned)link.ifi_index,
        .mtu = netlink_number(message, sizeof link, IFLA_MTU),
    };
    g_strlcpy(interface.name, netlink_text(message, sizeof link, IFLA_IFNAME),
              sizeof interface.name);
    g_array_append_val(interfaces, interface);
    return MNL_CB_OK;
}

static int add_address(const struct nlmsghdr *message, void *addresses)
{
    /* On a point-to-point link IFA_ADDRESS is the peer's. */
    struct address address = address_in(message, sizeof(struct ifaddrmsg), IFA_LOCAL);
    if (address.size == 0)
        address = address_in(message, sizeof(struct ifaddrmsg), IFA_ADDRESS);
    if (address.size != 0)
        g_array_append_val(addresses, address);
    return MNL_CB_OK;
}

static int add_route(const struct nlmsghdr *message, void *routes)
{
    struct rtmsg header;
    if (!netlink_header(message, &header, sizeof header) || header.rtm_table != RT_TABLE_MAIN ||
        header.rtm_type != RTN_UNICAST ||
        (header.rtm_family != AF_INET && header.rtm_family != AF_INET6))
        return MNL_CB_OK;

    struct address address = address_in(message, sizeof header, RTA_DST);
    if (address.size == 0)
        address.size = header.rtm_family == AF_INET ? 4 : 16;
    const struct rtnexthop *hop =
        netlink_attribute(message, sizeof header, RTA_MULTIPATH, sizeof *hop);
    struct route route = {
        .prefix = prefix_make(&address, header.rtm_dst_len),
        .metric = netlink_number(message, sizeof header, RTA_PRIORITY),
        .interface =
            hop ? (unsigned)hop->rtnh_ifindex : netlink_number(message, sizeof header, RTA_OIF),
    };
    g_array_append_val(routes, route);
    return MNL_CB_OK;
}

static int preferred_first(const void *a, const void *b)
{
    const struct route *x = a;
    const struct route *y = b;
    if (x->prefix.length != y->prefix.length)
        return y->prefix.length - x->prefix.length;
    return (x->metric > y->metric) - (x->metric < y->metric);
}

/* Returns 0 or an errno. */
static int dump_once(uint16_t type, mnl_cb_t add, GArray *into)
{
    struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
    if (socket == NULL)
        return errno;

    g_autofree char *buffer = g_malloc0(BUFFER_SIZE);
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    mnl_nlmsg_put_extra_header(request, sizeof(struct rtgenmsg));

    ssize_t status = mnl_socket_sendto(socket, request, request->nlmsg_len);
    while (status > 0) {
        status = mnl_socket_recvfrom(socket, buffer, BUFFER_SIZE);
        if (status > 0)
            status = mnl_cb_run(buffer, (size_t)status, 0, 0, add, into);
    }
    int failure = status < 0 ? errno : 0;
    mnl_socket_close(socket);
    return failure;
}

static bool dump(uint16_t type, mnl_cb_t add, GArray *into, GError **error)
{
    int failure = EINTR; /* the list changed while it was read */
    for (int attempt = 0; attempt < DUMP_ATTEMPTS && failure == EINTR; attempt++) {
        g_array_set_size(into, 0);
        failure = dump_once(type, add, into);
    }
    return failure == 0 ||
           fail(error, "cannot list the interfaces, addresses and routes: %s", g_strerror(failure));
}

struct host *host_read(bool with_routes, GError **error)
{
    struct host *host = g_new(struct host, 1);
    host->interfaces = g_array_new(FALSE, FALSE, sizeof(struct interface));
    host->addresses = g_array_new(FALSE, FALSE, sizeof(struct address));
    host->routes = g_array_new(FALSE, FALSE, sizeof(struct route));
    if (!dump(RTM_GETLINK, add_interface, host->interfaces, error) ||
        !dump(RTM_GETADDR, add_address, host->addresses, error) ||
        (with_routes && !dump(RTM_GETROUTE, add_route, host->routes, error))) {
        host_free(host);
        return NULL;
    }
    g_array_sort(host->routes, preferred_first);
    return host;
}

void host_free(struct host *host)
{
    if (host == NULL)
        return;
    g_array_unref(host->interfaces);
    g_array_unref(host->addresses);
    g_array_unref(host->routes);
    g_free(host);
}

const struct interface *host_interface_numbered(const struct host *host, unsigned index)
{
    for (size_t i = 0; i < host->interfaces->len; i++)
        if (g_array_index(host->interfaces, struct interface, i).index == index)
            return &g_array_index(host->interfaces, struct interface, i);
    return NULL;
}

const struct interface *host_interface_named(const struct host *host, const char *name)
{
    for (size_t i = 0; i < host->interfaces->len; i++)
        if (strcmp(g_array_index(host->interfaces, struct interface, i).name, name) == 0)
            return &g_array_index(host->interfaces, struct interface, i);
    return NULL;
}

struct host_watch {
    struct mnl_socket *socket;
    guint source;
    void (*changed)(unsigned changes, void *data);
    void *data;
};

static int note_change(const struct nlmsghdr *message, void *changes)
{
    uint16_t type = message->nlmsg_type;
    if (type == RTM_NEWROUTE || type == RTM_DELROUTE)
        *(unsigned *)changes |= HOST_ROUTES;
    else if (type == RTM_NEWADDR || type == RTM_DELADDR)
        *(unsigned *)changes |= HOST_ADDRESSES | HOST_ROUTES;
    else /* IPv4 routes go with their link, unannounced */
        *(unsigned *)changes |= HOST_INTERFACES | HOST_ROUTES;
    return MNL_CB_OK;
}

static gboolean on_readable(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    struct host_watch *watch = data;
    g_autofree char *buffer = g_malloc(BUFFER_SIZE);
    unsigned changes = 0;
    ssize_t size = 0;
    while ((size = mnl_socket_recvfrom(watch->socket, buffer, BUFFER_SIZE)) > 0)
        mnl_cb_run(buffer, (size_t)size, 0, 0, note_change, &changes);
    if (errno != EAGAIN) /* some were lost */
        changes = HOST_INTERFACES | HOST_ADDRESSES | HOST_ROUTES;
    watch->changed(changes, watch->data);
    return G_SOURCE_CONTINUE;
}

struct host_watch *host_watch_new(void (*changed)(unsigned changes, void *data), void *data,
                                  GError **error)
{
    unsigned groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR | RTMGRP_IPV4_ROUTE |
                      RTMGRP_IPV6_ROUTE;
    struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket == NULL || mnl_socket_bind(socket, groups, MNL_SOCKET_AUTOPID) < 0) {
        fail(error, "cannot watch the interfaces: %s", g_strerror(errno));
        g_clear_pointer(&socket, mnl_socket_close);
        return NULL;
    }
    struct host_watch *watch = g_new(struct host_watch, 1);
    *watch = (struct host_watch){socket, 0, changed, data};
    watch->source = g_unix_fd_add(mnl_socket_get_fd(socket), G_IO_IN, on_readable, watch);
    return watch;
}

void host_watch_free(struct host_watch *watch)
{
    g_source_remove(watch->source);
    mnl_socket_close(watch->socket);
    g_free(watch);
}
