#include "mock_kernel.h"

#include "damage.h"

#include <errno.h>
#include <ifaddrs.h>
#include <libmnl/libmnl.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/rtnetlink.h>
#include <linux/xfrm.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sanitizer/asan_interface.h>
#include <string.h>
#include <sys/eventfd.h>

enum { MESSAGE_MAX = 4096, INTERFACE = 4807 };

struct mnl_socket {
    int bus, readable;
    bool listens;
    uint32_t serial; /* of the latest request */
    GQueue datagrams;
};

static const GPtrArray *damages;
static GList *sockets;
static GPtrArray *sas, *policies; /* struct nlmsghdr * */
static uint32_t generation, last_index;
static _Alignas(struct nlmsghdr) char room[MESSAGE_MAX];

static const uint8_t address[] = {192, 0, 2, 1};

void kernel_reset(const GPtrArray *new_damages)
{
    damages = new_damages;
    g_clear_pointer(&sas, g_ptr_array_unref);
    g_clear_pointer(&policies, g_ptr_array_unref);
    sas = g_ptr_array_new_with_free_func(g_free);
    policies = g_ptr_array_new_with_free_func(g_free);
    generation = last_index = 1;
}

static struct nlmsghdr *begin(uint16_t type, const void *header, size_t size)
{
    memset(room, 0, sizeof room);
    struct nlmsghdr *message = mnl_nlmsg_put_header(room);
    message->nlmsg_type = type;
    memcpy(mnl_nlmsg_put_extra_header(message, size), header, size);
    return message;
}

static void deliver(struct mnl_socket *socket, const char *place, struct nlmsghdr *message)
{
    message->nlmsg_seq = socket->serial;
    GByteArray *bytes =
        g_byte_array_append(g_byte_array_new(), (void *)message, message->nlmsg_len);
    damage(damages, place, bytes);
    g_byte_array_set_size(bytes, MAX(bytes->len, sizeof *message));
    ((struct nlmsghdr *)bytes->data)->nlmsg_len = bytes->len; /* the framing is libmnl's to read */
    g_queue_push_tail(&socket->datagrams, bytes);
    eventfd_write(socket->readable, 1);
}

static void acknowledge(struct mnl_socket *socket, int failure)
{
    struct nlmsgerr verdict = {.error = -failure};
    deliver(socket, "ack", begin(NLMSG_ERROR, &verdict, sizeof verdict));
}

static void end_dump(struct mnl_socket *socket)
{
    deliver(socket, "done", begin(NLMSG_DONE, &(int){0}, sizeof(int)));
}

static void describe_host(struct mnl_socket *socket, uint16_t asked)
{
    if (asked == RTM_GETLINK) {
        struct ifinfomsg header = {.ifi_index = INTERFACE};
        struct nlmsghdr *message = begin(RTM_NEWLINK, &header, sizeof header);
        mnl_attr_put_strz(message, IFLA_IFNAME, "wan");
        mnl_attr_put_u32(message, IFLA_MTU, 1500);
        deliver(socket, "link", message);
    } else if (asked == RTM_GETADDR) {
        struct ifaddrmsg header = {.ifa_family = AF_INET, .ifa_index = INTERFACE};
        struct nlmsghdr *message = begin(RTM_NEWADDR, &header, sizeof header);
        mnl_attr_put(message, IFA_LOCAL, sizeof address, address);
        deliver(socket, "address", message);
    } else {
        struct rtmsg header = {AF_INET, 24, .rtm_table = RT_TABLE_MAIN, .rtm_type = RTN_UNICAST};
        struct rtnexthop hop = {.rtnh_ifindex = INTERFACE};
        struct nlmsghdr *message = begin(RTM_NEWROUTE, &header, sizeof header);
        mnl_attr_put(message, RTA_DST, sizeof address, address);
        mnl_attr_put(message, RTA_MULTIPATH, sizeof hop, &hop);
        mnl_attr_put_u32(message, RTA_OIF, INTERFACE);
        deliver(socket, "route", message);
    }
}

static void answer_netfilter(struct mnl_socket *socket, const struct nlmsghdr *request)
{
    if (request->nlmsg_type == NFNL_MSG_BATCH_BEGIN) {
        generation++;
    } else if (request->nlmsg_type == (NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETGEN)) {
        struct nlmsghdr *message = begin(NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_NEWGEN,
                                         &(struct nfgenmsg){0}, sizeof(struct nfgenmsg));
        mnl_attr_put_u32(message, NFTA_GEN_ID, htonl(generation));
        deliver(socket, "what libnftnl reads", message);
    } else {
        socket->listens = NFNL_SUBSYS_ID(request->nlmsg_type) == NFNL_SUBSYS_ULOG;
        acknowledge(socket, socket->listens ? 0 : ENOENT);
    }
}

/* Removes the messages that have the same bytes at that offset of their payload. */
static void forget(GPtrArray *kept, size_t offset, const void *bytes, size_t size)
{
    for (unsigned i = kept->len; i-- > 0;)
        if (memcmp((char *)mnl_nlmsg_get_payload(kept->pdata[i]) + offset, bytes, size) == 0)
            g_ptr_array_remove_index(kept, i);
}

static void answer_xfrm(struct mnl_socket *socket, const struct nlmsghdr *request)
{
    const char *payload = mnl_nlmsg_get_payload(request);
    size_t index_at = offsetof(struct xfrm_userpolicy_info, index);
    uint16_t type = request->nlmsg_type;
    if (type == XFRM_MSG_GETSA || type == XFRM_MSG_GETPOLICY) {
        const GPtrArray *kept = type == XFRM_MSG_GETSA ? sas : policies;
        for (unsigned i = 0; i < kept->len; i++)
            deliver(socket, kept == sas ? "sa" : "policy", kept->pdata[i]);
        end_dump(socket);
        return;
    }
    if (type == XFRM_MSG_NEWSA) {
        g_ptr_array_add(sas, g_memdup2(request, request->nlmsg_len));
    } else if (type == XFRM_MSG_UPDPOLICY) {
        struct nlmsghdr *policy = g_memdup2(request, request->nlmsg_len);
        last_index++;
        memcpy((char *)mnl_nlmsg_get_payload(policy) + index_at, &last_index, sizeof last_index);
        g_ptr_array_add(policies, policy);
    } else if (type == XFRM_MSG_DELSA) {
        forget(sas, offsetof(struct xfrm_usersa_info, id), payload,
               offsetof(struct xfrm_usersa_id, family));
    } else if (type == XFRM_MSG_DELPOLICY) {
        forget(policies, index_at, payload + offsetof(struct xfrm_userpolicy_id, index),
               sizeof last_index);
    }
    acknowledge(socket, type == XFRM_MSG_UPDSA ? ESRCH : 0);
}

static void announce_sa(struct mnl_socket *socket, struct nlmsghdr *sa)
{
    struct xfrm_user_expire expiry = {.hard = 1};
    memcpy(&expiry.state, mnl_nlmsg_get_payload(sa), sizeof expiry.state);
    deliver(socket, "sa", sa);
    deliver(socket, "expiry", begin(XFRM_MSG_EXPIRE, &expiry, sizeof expiry));
    struct nlmsghdr *deletion =
        begin(XFRM_MSG_DELSA, &(struct xfrm_usersa_id){0}, sizeof(struct xfrm_usersa_id));
    mnl_attr_put(deletion, XFRMA_SA, sizeof expiry.state, &expiry.state);
    deliver(socket, "deletion", deletion);
}

static void announce_packet(struct mnl_socket *socket)
{
    static const uint8_t packet[44] = {0x45, [9] = IPPROTO_UDP};
    struct nlmsghdr *message = begin(NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_PACKET,
                                     &(struct nfgenmsg){0}, sizeof(struct nfgenmsg));
    mnl_attr_put_strz(message, NFULA_PREFIX, "drop logged");
    mnl_attr_put(message, NFULA_PAYLOAD, sizeof packet, packet);
    mnl_attr_put_u32(message, NFULA_IFINDEX_INDEV, htonl(INTERFACE));
    mnl_attr_put_u32(message, NFULA_MARK, UINT32_MAX);
    deliver(socket, "packet", message);
}

void kernel_announce(void)
{
    for (GList *each = sockets; each != NULL; each = each->next) {
        struct mnl_socket *socket = each->data;
        if (socket->listens && socket->bus == NETLINK_ROUTE)
            describe_host(socket, RTM_GETLINK);
        else if (socket->listens && socket->bus == NETLINK_NETFILTER)
            announce_packet(socket);
        else if (socket->listens && sas->len != 0)
            announce_sa(socket, sas->pdata[0]);
    }
}

char *__wrap_if_indextoname(unsigned index, char *name)
{
    g_strlcpy(name, "wan", IF_NAMESIZE);
    return index == INTERFACE ? name : NULL;
}

int __wrap_getifaddrs(struct ifaddrs **all G_GNUC_UNUSED)
{
    return -1;
}

struct mnl_socket *mnl_socket_open2(int bus, int flags G_GNUC_UNUSED)
{
    struct mnl_socket *socket = g_new(struct mnl_socket, 1);
    *socket = (struct mnl_socket){bus, eventfd(0, EFD_NONBLOCK | EFD_SEMAPHORE)};
    sockets = g_list_prepend(sockets, socket);
    return socket;
}

int mnl_socket_close(struct mnl_socket *socket)
{
    sockets = g_list_remove(sockets, socket);
    g_queue_clear_full(&socket->datagrams, (GDestroyNotify)g_byte_array_unref);
    close(socket->readable);
    g_free(socket);
    return 0;
}

int mnl_socket_bind(struct mnl_socket *socket, unsigned groups, pid_t pid G_GNUC_UNUSED)
{
    socket->listens = groups != 0;
    return 0;
}

int mnl_socket_get_fd(const struct mnl_socket *socket)
{
    return socket->readable;
}

int mnl_socket_setsockopt(const struct mnl_socket *socket G_GNUC_UNUSED, int type G_GNUC_UNUSED,
                          void *value G_GNUC_UNUSED, socklen_t size G_GNUC_UNUSED)
{
    return 0;
}

ssize_t mnl_socket_sendto(const struct mnl_socket *constant, const void *bytes, size_t size)
{
    struct mnl_socket *socket = (struct mnl_socket *)constant;
    const struct nlmsghdr *request = bytes;
    socket->serial = request->nlmsg_seq;
    if (socket->bus == NETLINK_XFRM) {
        answer_xfrm(socket, request);
    } else if (socket->bus == NETLINK_NETFILTER) {
        answer_netfilter(socket, request);
    } else {
        describe_host(socket, request->nlmsg_type);
        end_dump(socket);
    }
    return (ssize_t)size;
}

/* The rest of the buffer is poisoned until the next call, so that a read past the datagram shows.
 */
ssize_t mnl_socket_recvfrom(const struct mnl_socket *socket, void *buffer, size_t size)
{
    ASAN_UNPOISON_MEMORY_REGION(buffer, size);
    if (eventfd_read(socket->readable, &(eventfd_t){0}) != 0)
        return -1;
    g_autoptr(GByteArray) bytes = g_queue_pop_head((GQueue *)&socket->datagrams);
    memcpy(buffer, bytes->data, bytes->len);
    ASAN_POISON_MEMORY_REGION((char *)buffer + bytes->len, size - bytes->len);
    return bytes->len;
}
