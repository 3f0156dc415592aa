/* Reading a netlink message without going past its end. libmnl's getters check no size.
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
