/* What the files behind xfrm.h and probe.h share. */
#pragma once

#include "base/netlink.h"
#include "ipsec/xfrm.h"

enum { KEY_BYTES_MAX = 64 };

/* A lifetime without limits. */
extern const struct xfrm_lifetime_cfg xfrm_forever;

/* Starts the one request that `xfrm` can hold, and copies `header` into it. */
struct nlmsghdr *xfrm_request(struct xfrm *xfrm, uint16_t type, const void *header, size_t size);

/* Both send the request, wipe it, and give 0 or an errno value. `on_reply` may be NULL. */
int xfrm_send(struct xfrm *xfrm, mnl_cb_t on_reply, void *data);
int xfrm_dump(struct xfrm *xfrm, uint16_t type, mnl_cb_t on_reply, void *data);

xfrm_address_t xfrm_address(const struct address *address);
struct address xfrm_read_address(const xfrm_address_t *address, uint16_t family);

/* `type` is one of XFRMA_ALG_. `key` may be NULL. */
void xfrm_put_algorithm(struct nlmsghdr *request, uint16_t type, const char *name, GBytes *key,
                        unsigned icv_bits);

/* Reads a message that has a struct xfrm_usersa_info at its start, or else as an attribute. False
 * unless the SA is the agent's. */
bool xfrm_read_sa(const struct nlmsghdr *message, size_t header_size, struct kernel_sa *sa);
