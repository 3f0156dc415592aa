/* Getting netlink messages, and reading one without going past its end: libmnl's getters check no
 * size.
 *
 * `offset` is the size of the fixed header that precedes the attributes. */
#pragma once

#include <libmnl/libmnl.h>
#include <stdbool.h>

/* The fixed header, copied because netlink aligns it to only four bytes. */
bool netlink_header(const struct nlmsghdr *message, void *header, size_t size);

/* An attribute's payload, or NULL and a size of 0. */
const void *netlink_bytes(const struct nlmsghdr *message, size_t offset, uint16_t type,
                          size_t *size);

/* What is absent, or too short, reads as NULL, as 0 or as "". */
const void *netlink_attribute(const struct nlmsghdr *message, size_t offset, uint16_t type,
                              size_t size);
uint32_t netlink_number(const struct nlmsghdr *message, size_t offset, uint16_t type);
const char *netlink_text(const struct nlmsghdr *message, size_t offset, uint16_t type);

enum { NETLINK_BUFFER_SIZE = 65536 };

/* Sends requests by a socket that does not block, and reads the answers into a buffer of
 * NETLINK_BUFFER_SIZE, which may be where the requests are. Returns 0 or the first errno.
 *
 * Any transaction at all marks a dump as interrupted, at which libmnl would give up. This goes on:
 * a dump of one table's rules, or of a set, keeps its place whatever happens to other tables. */
int netlink_exchange(struct mnl_socket *socket, const void *requests, size_t size, void *buffer,
                     mnl_cb_t take, void *data);
