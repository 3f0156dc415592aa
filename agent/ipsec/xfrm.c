#include "ipsec/xfrm_private.h"

#include "base/error.h"

#include <errno.h>
#include <glib-unix.h>
#include <string.h>

enum { REQUEST_MAX = 2048, REPLY_MAX = 32768 };

struct xfrm {
    struct mnl_socket *requests, *events;
    unsigned watch;
    xfrm_listener *listener;
    void *data;
    uint32_t serial;
    _Alignas(struct nlmsghdr) char request[REQUEST_MAX];
    _Alignas(struct nlmsghdr) char reply[REPLY_MAX];
};

const struct xfrm_lifetime_cfg xfrm_forever = {
    .soft_byte_limit = XFRM_INF,
    .hard_byte_limit = XFRM_INF,
    .soft_packet_limit = XFRM_INF,
    .hard_packet_limit = XFRM_INF,
};

struct nlmsghdr *xfrm_request(struct xfrm *xfrm, uint16_t type, const void *header, size_t size)
{
    struct nlmsghdr *request = mnl_nlmsg_put_header(xfrm->request);
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
    request->nlmsg_seq = ++xfrm->serial;
    if (size > 0)
        memcpy(mnl_nlmsg_put_extra_header(request, size), header, size);
    return request;
}

int xfrm_send(struct xfrm *xfrm, mnl_cb_t on_reply, void *data)
{
    const struct nlmsghdr *request = (struct nlmsghdr *)xfrm->request;
    int failure = mnl_socket_sendto(xfrm->requests, request, request->nlmsg_len) < 0 ? errno : 0;
    explicit_bzero(xfrm->request, sizeof xfrm->request);

    for (int state = MNL_CB_OK; failure == 0 && state == MNL_CB_OK;) {
        ssize_t size = mnl_socket_recvfrom(xfrm->requests, xfrm->reply, sizeof xfrm->reply);
        if (size < 0) {
            failure = errno == EINTR ? 0 : errno;
            continue;
        }
        /* What is left of an exchange that failed half way is passed over. */
        if (((struct nlmsghdr *)xfrm->reply)->nlmsg_seq == xfrm->serial)
            state = mnl_cb_run(xfrm->reply, (size_t)size, 0, 0, on_reply, data);
        if (state == MNL_CB_ERROR)
            failure = errno;
        explicit_bzero(xfrm->reply, (size_t)size);
    }
    return failure;
}

int xfrm_dump(struct xfrm *xfrm, uint16_t type, mnl_cb_t on_reply, void *data)
{
    xfrm_request(xfrm, type, NULL, 0)->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    return xfrm_send(xfrm, on_reply, data);
}

xfrm_address_t xfrm_address(const struct address *address)
{
    xfrm_address_t result;
    memcpy(&result, address->bytes, sizeof result);
    return result;
}

struct address xfrm_read_address(const xfrm_address_t *address, uint16_t family)
{
    return address_from_bytes(address, family == AF_INET ? 4 : 16);
}

static int announce(const struct nlmsghdr *message, void *data)
{
    struct xfrm *xfrm = data;
    struct xfrm_user_expire expiry;
    struct kernel_sa sa;

    switch (message->nlmsg_type) {
    case XFRM_MSG_NEWSA:
    case XFRM_MSG_UPDSA:
        if (xfrm_read_sa(message, sizeof(struct xfrm_usersa_info), &sa))
            xfrm->listener(xfrm->data, XFRM_SA_ADDED, &sa);
        break;
    case XFRM_MSG_EXPIRE:
        if (netlink_header(message, &expiry, sizeof expiry) && expiry.hard &&
            xfrm_read_sa(message, sizeof expiry, &sa)) {
            sa.larval = sa.spi == 0; /* this message never has algorithms to tell by */
            xfrm->listener(xfrm->data, XFRM_SA_EXPIRED, &sa);
        }
        break;
    case XFRM_MSG_DELSA:
        if (xfrm_read_sa(message, sizeof(struct xfrm_usersa_id), &sa))
            xfrm->listener(xfrm->data, XFRM_SA_DELETED, &sa);
        break;
    case XFRM_MSG_FLUSHSA:
    case XFRM_MSG_DELPOLICY:
    case XFRM_MSG_FLUSHPOLICY:
        xfrm->listener(xfrm->data, XFRM_LOSS, NULL);
        break;
    default:
        break;
    }
    return MNL_CB_OK;
}

static gboolean on_events(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    struct xfrm *xfrm = data;
    ssize_t size = 0;
    while ((size = mnl_socket_recvfrom(xfrm->events, xfrm->reply, sizeof xfrm->reply)) > 0) {
        mnl_cb_run(xfrm->reply, (size_t)size, 0, 0, announce, xfrm);
        explicit_bzero(xfrm->reply, (size_t)size);
    }
    if (errno == ENOBUFS)
        xfrm->listener(xfrm->data, XFRM_LOSS, NULL);
    return G_SOURCE_CONTINUE;
}

static bool open_socket(struct mnl_socket **socket, int flags, unsigned groups)
{
    *socket = mnl_socket_open2(NETLINK_XFRM, SOCK_CLOEXEC | flags);
    return *socket != NULL && mnl_socket_bind(*socket, groups, MNL_SOCKET_AUTOPID) == 0;
}

struct xfrm *xfrm_open(xfrm_listener *listener, void *data, GError **error)
{
    struct xfrm *xfrm = g_new0(struct xfrm, 1);
    if (!open_socket(&xfrm->requests, 0, 0) ||
        !open_socket(&xfrm->events, SOCK_NONBLOCK, XFRMGRP_SA | XFRMGRP_POLICY | XFRMGRP_EXPIRE)) {
        fail(error, "the kernel offers no IPsec (%s); load its module xfrm_user",
             g_strerror(errno));
        xfrm_close(xfrm);
        return NULL;
    }
    xfrm->listener = listener;
    xfrm->data = data;
    xfrm->watch = g_unix_fd_add(mnl_socket_get_fd(xfrm->events), G_IO_IN, on_events, xfrm);
    return xfrm;
}

void xfrm_close(struct xfrm *xfrm)
{
    if (xfrm == NULL)
        return;
    if (xfrm->watch != 0)
        g_source_remove(xfrm->watch);
    if (xfrm->requests != NULL)
        mnl_socket_close(xfrm->requests);
    if (xfrm->events != NULL)
        mnl_socket_close(xfrm->events);
    g_free(xfrm);
}
