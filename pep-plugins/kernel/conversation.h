/* Netlink requests: to nf_tables, about the inet family, or else to tc. */
#pragma once

#include <glib.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

struct conversation {
    GByteArray *requests;
    struct nlmsghdr *latest; /* still being written, in `buffer` */
    void *buffer;
    int bus;
};

/* Adds a request, which the caller fills before it adds another. */
struct nlmsghdr *conversation_add(struct conversation *talk, uint16_t type, uint16_t flags);
struct nlmsghdr *conversation_add_tc(struct conversation *talk, uint16_t type, uint16_t flags,
                                     struct tcmsg about);

/* Each sends the requests, frees them, and returns 0 or an errno. */
int conversation_ask(struct conversation *talk, mnl_cb_t take, void *data);
int conversation_commit(struct conversation *talk); /* as one transaction */
