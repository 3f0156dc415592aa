#include "ipsec/probe.h"

#include "ipsec/xfrm_private.h"

#include <errno.h>

enum { RESERVED_SPI = 255 };

struct algorithm {
    uint16_t attribute;
    const char *name;
    unsigned key_bytes, icv_bits;
};

static const struct algorithm no_cipher = {XFRMA_ALG_CRYPT, "ecb(cipher_null)"};
static const struct algorithm common_integrity = {XFRMA_ALG_AUTH_TRUNC, "hmac(sha256)", 32, 128};

static void put(struct nlmsghdr *request, const struct algorithm *algorithm)
{
    uint8_t bytes[KEY_BYTES_MAX];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)i; /* some ciphers refuse a key of equal parts */
    g_autoptr(GBytes) key = g_bytes_new(bytes, MIN(algorithm->key_bytes, sizeof bytes));
    xfrm_put_algorithm(request, algorithm->attribute, algorithm->name, key, algorithm->icv_bits);
}

/* To update an SA, the kernel first builds the new one whole, loading modules as it needs them, and
 * only then looks for the old one. None has this SPI and no address, so "no such SA" means yes. */
static bool can_build(uint8_t protocol, const struct algorithm *first,
                      const struct algorithm *second)
{
    struct xfrm *xfrm = xfrm_open(NULL, NULL, NULL); /* closed again before any event is read */
    if (xfrm == NULL)
        return false;
    struct xfrm_usersa_info info = {
        .id = {.spi = g_htonl(RESERVED_SPI), .proto = protocol},
        .lft = xfrm_forever,
        .family = AF_INET,
        .mode = XFRM_MODE_TRANSPORT,
    };
    struct nlmsghdr *request = xfrm_request(xfrm, XFRM_MSG_UPDSA, &info, sizeof info);
    put(request, first);
    if (second)
        put(request, second);
    bool built = xfrm_send(xfrm, NULL, NULL) == ESRCH;
    xfrm_close(xfrm);
    return built;
}

bool probe_protocol(uint8_t protocol)
{
    if (protocol == IPPROTO_COMP)
        return can_build(protocol, &(struct algorithm){XFRMA_ALG_COMP, COMPRESSION}, NULL);
    return can_build(protocol, &common_integrity, protocol == IPPROTO_ESP ? &no_cipher : NULL);
}

bool probe_cipher(const struct cipher *cipher)
{
    bool aead = cipher->icv_bits != 0;
    struct algorithm algorithm = {aead ? XFRMA_ALG_AEAD : XFRMA_ALG_CRYPT, cipher->kernel_name,
                                  cipher->key_bits / 8 + cipher->salt_bytes, cipher->icv_bits};
    return can_build(IPPROTO_ESP, &algorithm, aead ? NULL : &common_integrity);
}

bool probe_integrity(const struct hash *hash)
{
    struct algorithm algorithm = {XFRMA_ALG_AUTH_TRUNC, hash->kernel_name, hash->key_bytes,
                                  hash->icv_bits};
    return can_build(IPPROTO_ESP, &algorithm, &no_cipher) ||
           can_build(IPPROTO_AH, &algorithm, NULL);
}
