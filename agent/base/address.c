#include "base/address.h"

#include <arpa/inet.h>
#include <glib.h>
#include <string.h>

struct address address_from_bytes(const void *bytes, size_t size)
{
    struct address address = {0};
    if (size == sizeof(struct in_addr) || size == sizeof(struct in6_addr)) {
        address.size = (uint8_t)size;
        memcpy(address.bytes, bytes, size);
    }
    return address;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

enum family address_family(const struct address *address)
{
    return address->size == sizeof(struct in6_addr) ? FAMILY_IPV6 : FAMILY_IPV4;
}

int address_af(const struct address *address)
{
    if (address->size == 0)
        return AF_UNSPEC;
    return address_family(address) == FAMILY_IPV6 ? AF_INET6 : AF_INET;
}

struct address_text address_format(const struct address *address)
{
    struct address_text out = {"any"};
    if (address->size != 0)
        inet_ntop(address_af(address), address->bytes, out.text, sizeof out.text);
    return out;
}

struct prefix prefix_make(const struct address *address, unsigned length)
{
    struct prefix prefix = {*address, (uint8_t)MIN(length, address->size * 8U)};
    for (unsigned bit = prefix.length; bit < address->size * 8U; bit++)
        prefix.address.bytes[bit / 8] &= (uint8_t) ~(0x80U >> bit % 8);
    return prefix;
}

struct prefix prefix_of_host(const struct address *address)
{
    return prefix_make(address, address->size * 8U);
}

bool prefix_parse(const char *text, struct prefix *prefix)
{
    g_auto(GStrv) parts = g_strsplit(text, "/", 2);
    if (parts[0] == NULL)
        return false;

    struct address address = {.size = strchr(text, ':') ? 16 : 4};
    guint64 length = (guint64)address.size * 8;
    if (inet_pton(address_af(&address), parts[0], address.bytes) != 1)
        return false;
    if (parts[1] && !g_ascii_string_to_unsigned(parts[1], 10, 0, length, &length, NULL))
        return false;
    *prefix = prefix_make(&address, (unsigned)length);
    return true;
}

struct address_text prefix_format(const struct prefix *prefix)
{
    struct address_text out;
    g_snprintf(out.text, sizeof out.text, "%s/%u", address_format(&prefix->address).text,
               prefix->length);
    return out;
}
