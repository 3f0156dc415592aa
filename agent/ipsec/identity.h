/* IKE identities as text that can be compared, and the patterns that match them. */
#pragma once

#include "ipsec/material.h"

enum identity_type {
    ID_NONE = 0,
    ID_IPV4 = 1,
    ID_FQDN = 2,
    ID_USER_FQDN = 3,
    ID_IPV6 = 5,
    ID_DN = 9,
    ID_KEY = 11,
};

struct identity {
    enum identity_type type;
    char *text; /* from identity_text(); may be a pattern */
};

/* The normal form of an identity or a pattern, as a row gives it. A distinguished name is in DER,
 * or written as in RFC 4514. */
char *identity_text(enum identity_type type, const void *bytes, size_t size);

bool identity_is_pattern(const struct identity *identity);

/* A star in the pattern stands for any text, and a prefix for its addresses. */
bool identity_matches(const struct identity *identity, enum identity_type type,
                      const char *pattern);

/* The subject, and then the alternative names that IKE can use (struct identity). */
GArray *identities_of(const X509 *certificate);

char *dn_text(const X509_NAME *name);
X509_NAME *dn_parse(const void *bytes, size_t size); /* NULL if it is no name */
