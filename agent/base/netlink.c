#include "base/netlink.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

bool netlink_header(const struct nlmsghdr *message, void *header, size_t size)
{
    if (mnl_nlmsg_get_payload_len(message) < size)
        return false;
    memcpy(header, mnl_nlmsg_get_payload(message), size);
    return true;
}

const void *netlink_bytes(const struct nlmsghdr *message, size_t offset, uint16_t type,
                          size_t *size)
{
    /* libmnl's own idea of the end is rounded up. */
    const char *end = (const char *)message + message->nlmsg_len;
    for (const struct nlattr *attribute = mnl_nlmsg_get_payload_offset(message, offset);
         mnl_attr_ok(attribute, (int)(end - (const char *)attribute));
         attribute = mnl_attr_next(attribute)) {
        if (mnl_attr_get_type(attribute) == type) {
            *size = mnl_attr_get_payload_len(attribute);
            return mnl_attr_get_payload(attribute);
        }
    }
    *size = 0;
    return NULL;
}

const void *netlink_attribute(const struct nlmsghdr *message, size_t offset, uint16_t type,
                              size_t size)
{
    size_t found = 0;
    const void *payload = netlink_bytes(message, offset, type, &found);
    return found >= size ? payload : NULL;
}

uint32_t netlink_number(const struct nlmsghdr *message, size_t offset, uint16_t type)
{
    const uint32_t *number = netlink_attribute(message, offset, type, sizeof *number);
    return number != NULL ? *number : 0;
}

const char *netlink_text(const struct nlmsghdr *message, size_t offset, uint16_t type)
{
    size_t size = 0;
    const char *text = netlink_bytes(message, offset, type, &size);
    return size != 0 && text[size - 1] == '\0' ? text : "";
}

static int failure_in(const struct nlmsghdr *message)
{
    int error = 0;
    return netlink_header(message, &error, sizeof error) && error != INT_MIN ? -error : EBADMSG;
}

/* A transaction is one datagram. In a user namespace, net.core.wmem_max is all that can be had. */
static void make_room(int fd, int size)
{
    if (setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof size) != 0)
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
}

/* The kernel answers within the call that sends, so this reads until there is no more. */
int netlink_exchange(struct mnl_socket *socket, const void *requests, size_t size, void *buffer,
                     mnl_cb_t take, void *data)
{
    if (size > NETLINK_BUFFER_SIZE)
        make_room(mnl_socket_get_fd(socket), (int)size);
    if (mnl_socket_sendto(socket, requests, size) < 0)
        return errno;

    int failure = 0;
    for (;;) {
        ssize_t length = mnl_socket_recvfrom(socket, buffer, NETLINK_BUFFER_SIZE);
        if (length < 0 && errno != ENOBUFS) /* which only says that some errors were lost */
            return failure == 0 && errno != EAGAIN ? errno : failure;
        int left = (int)MAX(length, 0);
        for (struct nlmsghdr *message = buffer; mnl_nlmsg_ok(message, left);
             message = mnl_nlmsg_next(message, &left)) {
            bool is_verdict = /* a dump that fails half way says so at its end */
                message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE;
            if (is_verdict && failure == 0)
                failure = failure_in(message);
            else if (message->nlmsg_type >= NLMSG_MIN_TYPE && take)
                take(message, data);
        }
    }
}
