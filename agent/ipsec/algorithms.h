/* The algorithms that the agent accepts, as the MIBs, strongSwan and the kernel name them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cipher {
    uint32_t esp_number;
    uint32_t ike_number; /* 0 if IKE cannot use it */
    const char *keyword;
    const char *mode; /* what follows the key's length in a proposal; NULL if that is fixed */
    const char *kernel_name;
    unsigned key_bits;   /* with a mode, 128 and 192 will do as well */
    unsigned salt_bytes; /* these follow the key */
    unsigned icv_bits;   /* 0 unless the cipher is AEAD */
    unsigned rounds;     /* 0 if they depend on the key */
    bool weak;
};

/* An HMAC. */
struct hash {
    uint32_t esp_number;
    uint32_t ike_number;
    const char *keyword;
    const char *kernel_name;
    unsigned key_bytes;
    unsigned icv_bits;
    bool weak;
};

/* The one algorithm of IPComp, as both the kernel and the SA table name it. */
#define COMPRESSION "deflate"

/* "ESP", "AH" or "IPComp", for an IPPROTO_ number. */
const char *protocol_name(uint8_t protocol);

/* Each gives NULL for an algorithm that is unknown. */
const struct cipher *cipher_for_esp(uint32_t number);
const struct cipher *cipher_for_ike(uint32_t number);
const struct cipher *cipher_for_kernel(const char *name, unsigned icv_bits);
const struct hash *hash_for_esp(uint32_t number);
const struct hash *hash_for_ike(uint32_t number);
const struct hash *hash_for_kernel(const char *name);
const char *dh_group_keyword(uint32_t number);

bool dh_group_is_weak(uint32_t number);

/* Key lengths exclude the salt. */
bool cipher_takes_key(const struct cipher *cipher, uint64_t bits);
unsigned cipher_rounds(const struct cipher *cipher, unsigned bits); /* 0 if `bits` leaves it open */

/* Such as "aes256gcm16" or "aes128-sha256". With 0 bits, it offers every length, longest first.
 * `integrity` may be NULL, and so may `cipher`, for AH. */
char *algorithms_keywords(const struct cipher *cipher, unsigned bits, const struct hash *integrity);
