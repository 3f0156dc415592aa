/* The algorithms that the agent accepts, as the MIBs, strongSwan and the kernel name them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum cipher_keys {
    KEYS_NONE,
    KEYS_AES, /* 128, 192 or 256 bits */
    KEYS_256,
};

struct cipher {
    uint32_t esp_number;
    uint32_t ike_number; /* 0 if IKE cannot use it */
    const char *keyword; /* for KEYS_AES, what follows "aes" and the key's length */
    const char *kernel_name;
    enum cipher_keys keys;
    unsigned salt_bytes; /* these follow the key */
    unsigned icv_bits;   /* 0 unless the cipher is AEAD */
};

/* An HMAC. */
struct hash {
    uint32_t esp_number;
    uint32_t ike_number;
    const char *keyword;
    const char *kernel_name;
    unsigned key_bytes;
    unsigned icv_bits;
};

/* Each gives NULL for an algorithm that is unknown or too weak. */
const struct cipher *cipher_for_esp(uint32_t number);
const struct cipher *cipher_for_ike(uint32_t number);
const struct cipher *cipher_for_kernel(const char *name, unsigned icv_bits);
const struct hash *hash_for_esp(uint32_t number);
const struct hash *hash_for_ike(uint32_t number);
const struct hash *hash_for_kernel(const char *name);
const char *dh_group_keyword(uint32_t number);

/* Key lengths exclude the salt. */
bool cipher_takes_key(const struct cipher *cipher, uint64_t bits);

/* Such as "aes256gcm16" or "aes128-sha256". With 0 bits, it offers every length, longest first.
 * `integrity` may be NULL. */
char *algorithms_keywords(const struct cipher *cipher, unsigned bits, const struct hash *integrity);
