/* IPv4 and IPv6 addresses and prefixes. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum family { FAMILY_IPV4, FAMILY_IPV6, FAMILY_COUNT };

/* Unused bytes are zero, and there is no padding, so addresses compare with memcmp. */
struct address {
    uint8_t size; /* 4, 16, or 0 for no address */
    uint8_t bytes[16];
};

/* The address has no bits set beyond the length. */
struct prefix {
    struct address address;
    uint8_t length;
};

struct address_text {
    char text[INET6_ADDRSTRLEN + sizeof "/128"];
};

/* Gives no address unless `size` is 4 or 16. */
struct address address_from_bytes(const void *bytes, size_t size);
bool address_equal(const struct address *a, const struct address *b);
enum family address_family(const struct address *address);
int address_af(const struct address *address); /* AF_INET, AF_INET6 or AF_UNSPEC */
struct address_text address_format(const struct address *address);

/* Clears the bits beyond `length`. */
struct prefix prefix_make(const struct address *address, unsigned length);
struct prefix prefix_of_host(const struct address *address);
bool prefix_parse(const char *text, struct prefix *prefix);
struct address_text prefix_format(const struct prefix *prefix);
