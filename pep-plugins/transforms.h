/* The three tables of transforms: AH, ESP and IPComp. */
#pragma once

#include "mib.h"
#include "plugin.h"

enum { OCTETS_PER_KB = 1024 };

extern const struct table_rules ah_transform_rules, esp_transform_rules, ipcomp_transform_rules;

struct transform {
    uint8_t protocol;            /* IPPROTO_ESP, _AH or _COMP, which is always DEFLATE */
    const struct cipher *cipher; /* for ESP */
    unsigned key_bits;           /* 0 for any */
    const struct hash *integrity;
    struct lifetime lifetime;
    unsigned replay_window;
};

/* `row` is of any of the three tables. */
struct transform transform_of(const struct row *row);

/* `bits` and `rounds` are the columns that qualify the cipher. Zero leaves either open. */
bool check_cipher_key(const struct row *row, const struct cipher *cipher, const struct column *bits,
                      const struct column *rounds, struct fault *fault);

/* The tighter of each pair of limits. */
struct lifetime lifetime_least(struct lifetime a, struct lifetime b);
