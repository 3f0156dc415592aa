#include "kernel/conversation.h"

#include "base/netlink.h"

#include <errno.h>
#include <libnftnl/common.h>
#include <linux/netfilter.h>

static void keep_latest(struct conversation *talk)
{
    if (talk->latest)
        g_byte_array_append(talk->requests, talk->buffer, talk->latest->nlmsg_len);
}

static void make_room(struct conversation *talk, int bus)
{
    keep_latest(talk);
    if (talk->requests == NULL)
        *talk =
            (struct conversation){g_byte_array_new(), NULL, g_malloc0(NETLINK_BUFFER_SIZE), bus};
}

struct nlmsghdr *conversation_add(struct conversation *talk, uint16_t type, uint16_t flags)
{
    make_room(talk, NETLINK_NETFILTER);
    talk->latest = nftnl_nlmsg_build_hdr(talk->buffer, type, NFPROTO_INET, flags, 0);
    return talk->latest;
}

struct nlmsghdr *conversation_add_tc(struct conversation *talk, uint16_t type, uint16_t flags,
                                     struct tcmsg about)
{
    make_room(talk, NETLINK_ROUTE);
    talk->latest = mnl_nlmsg_put_header(talk->buffer);
    talk->latest->nlmsg_type = type;
    talk->latest->nlmsg_flags = NLM_F_REQUEST | flags;
    *(struct tcmsg *)mnl_nlmsg_put_extra_header(talk->latest, sizeof about) = about;
    return talk->latest;
}

int conversation_ask(struct conversation *talk, mnl_cb_t take, void *data)
{
    keep_latest(talk);
    struct mnl_socket *netlink = mnl_socket_open2(talk->bus, SOCK_CLOEXEC | SOCK_NONBLOCK);
    int failure = netlink ? netlink_exchange(netlink, talk->requests->data, talk->requests->len,
                                             talk->buffer, take, data)
                          : errno;
    if (netlink)
        mnl_socket_close(netlink);
    g_byte_array_unref(talk->requests);
    g_free(talk->buffer);
    *talk = (struct conversation){0};
    return failure;
}

int conversation_commit(struct conversation *talk)
{
    keep_latest(talk);
    const struct nlmsghdr *begin = nftnl_batch_begin(talk->buffer, 0);
    g_byte_array_prepend(talk->requests, talk->buffer, begin->nlmsg_len);
    talk->latest = nftnl_batch_end(talk->buffer, 0);
    return conversation_ask(talk, NULL, NULL);
}
