#include "netfilter/packet_log.h"

#include "base/error.h"
#include "base/netlink.h"
#include "netfilter/netfilter.h"

#include <errno.h>
#include <glib-unix.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>

enum { BUFFER_SIZE = 16384, LINES_PER_SECOND = 50 };
enum { IPV4_HEADER_SIZE = 20, IPV6_HEADER_SIZE = 40 };

struct packet_log {
    struct mnl_socket *socket;
    guint source;
    void (*heard)(const struct logged_packet *packet, void *data);
    void *data;
    gint64 second;
    unsigned lines; /* in that second; the kernel limits each rule, and this limits them all */
};

static bool read_addresses(struct logged_packet *packet)
{
    bool v6 = packet->size != 0 && packet->bytes[0] >> 4 == 6;
    if (packet->size < (v6 ? IPV6_HEADER_SIZE : IPV4_HEADER_SIZE))
        return false;
    size_t width = v6 ? 16 : 4;
    for (size_t end = SOURCE; end < END_COUNT; end++)
        packet->addresses[end] =
            address_from_bytes(packet->bytes + (v6 ? 8 : 12) + end * width, width);
    return true;
}

static void write_line(const struct logged_packet *packet, const char *verdict)
{
    bool v6 = address_family(&packet->addresses[SOURCE]) == FAMILY_IPV6;
    size_t header = v6 ? IPV6_HEADER_SIZE : (packet->bytes[0] & 0xfU) * 4;
    uint8_t protocol = packet->bytes[v6 ? 6 : 9];
    bool ports = (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP) && packet->size >= header + 4;

    g_autofree char *rule = g_strescape(packet->rule, NULL);
    g_autoptr(GString) line = g_string_new("");
    g_string_printf(line, "rule \"%s\": %s: protocol %u", rule, verdict, protocol);
    for (size_t end = SOURCE; end < END_COUNT; end++) {
        g_string_append_printf(line, " %s %s", end == SOURCE ? "from" : "to",
                               address_format(&packet->addresses[end]).text);
        if (ports) {
            const uint8_t *port = packet->bytes + header + 2 * end;
            g_string_append_printf(line, " port %d", port[0] << 8 | port[1]);
        }
    }
    g_message("%s", line->str);
}

static int log_packet(const struct nlmsghdr *message, void *data)
{
    size_t offset = sizeof(struct nfgenmsg);
    g_auto(GStrv) words = g_strsplit(netlink_text(message, offset, NFULA_PREFIX), " ", 2);
    struct logged_packet packet = {
        .rule = words[0] ? words[1] : NULL,
        .arrival_interface = ntohl(netlink_number(message, offset, NFULA_IFINDEX_INDEV)),
        .departure_interface = ntohl(netlink_number(message, offset, NFULA_IFINDEX_OUTDEV)),
        .mark = ntohl(netlink_number(message, offset, NFULA_MARK)),
    };
    packet.bytes = netlink_bytes(message, offset, NFULA_PAYLOAD, &packet.size);
    if (packet.rule == NULL || !read_addresses(&packet))
        return MNL_CB_OK;

    struct packet_log *log = data;
    gint64 second = g_get_monotonic_time() / G_USEC_PER_SEC;
    log->lines = second == log->second ? log->lines + 1 : 1;
    log->second = second;
    if (log->lines <= LINES_PER_SECOND)
        write_line(&packet, words[0]);
    log->heard(&packet, log->data);
    return MNL_CB_OK;
}

static gboolean on_readable(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    struct packet_log *log = data;
    g_autofree char *buffer = g_malloc(BUFFER_SIZE);
    ssize_t size = mnl_socket_recvfrom(log->socket, buffer, BUFFER_SIZE);
    if (size > 0)
        mnl_cb_run(buffer, (size_t)size, 0, 0, log_packet, log);
    return G_SOURCE_CONTINUE;
}

static bool subscribe(struct mnl_socket *socket)
{
    g_autofree char *buffer = g_malloc0(BUFFER_SIZE);
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    request->nlmsg_type = NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
    struct nfgenmsg *header = mnl_nlmsg_put_extra_header(request, sizeof *header);
    header->res_id = htons(LOG_GROUP);

    struct nfulnl_msg_config_cmd command = {NFULNL_CFG_CMD_BIND};
    struct nfulnl_msg_config_mode mode = {htonl(LONGEST_EXCERPT), NFULNL_COPY_PACKET, 0};
    mnl_attr_put(request, NFULA_CFG_CMD, sizeof command, &command);
    mnl_attr_put(request, NFULA_CFG_MODE, sizeof mode, &mode);
    mnl_attr_put_u32(request, NFULA_CFG_QTHRESH, htonl(1));

    if (mnl_socket_sendto(socket, request, request->nlmsg_len) < 0)
        return false;
    ssize_t size = mnl_socket_recvfrom(socket, buffer, BUFFER_SIZE);
    return size > 0 && mnl_cb_run(buffer, (size_t)size, 0, 0, NULL, NULL) != MNL_CB_ERROR;
}

struct packet_log *packet_log_new(void (*heard)(const struct logged_packet *packet, void *data),
                                  void *data, GError **error)
{
    struct mnl_socket *socket = mnl_socket_open2(NETLINK_NETFILTER, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket == NULL || !subscribe(socket)) {
        fail(error, "rules cannot log, since NFLOG group %d cannot be read: %s", LOG_GROUP,
             g_strerror(errno));
        g_clear_pointer(&socket, mnl_socket_close);
        return NULL;
    }
    struct packet_log *log = g_new0(struct packet_log, 1);
    *log = (struct packet_log){socket, .heard = heard, .data = data};
    log->source = g_unix_fd_add(mnl_socket_get_fd(socket), G_IO_IN, on_readable, log);
    return log;
}

void packet_log_free(struct packet_log *log)
{
    g_source_remove(log->source);
    mnl_socket_close(log->socket);
    g_free(log);
}
