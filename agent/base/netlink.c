#include "base/netlink.h"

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
