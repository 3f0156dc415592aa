#include "ipsec/algorithms.h"

#include <glib.h>
#include <netinet/in.h>
#include <string.h>

enum { STRONG_GROUP_MIN = 14 };

static const struct cipher ciphers[] = {
    {2, 1, "des", NULL, "cbc(des)", 64, 0, 0, 16, true},
    {3, 5, "3des", NULL, "cbc(des3_ede)", 192, 0, 0, 48, true},
    {6, 6, "cast128", NULL, "cbc(cast5)", 128, 0, 0, 16, true},
    {7, 3, "blowfish", "", "cbc(blowfish)", 256, 0, 0, 16, true},
    {11, 0, "null", NULL, "ecb(cipher_null)", 0, 0, 0, 0, false},
    {12, 7, "aes", "", "cbc(aes)", 256, 0, 0, 0, false},
    {13, 65013, "aes", "ctr", "rfc3686(ctr(aes))", 256, 4, 0, 0, false},
    {18, 65018, "aes", "gcm8", "rfc4106(gcm(aes))", 256, 4, 64, 0, false},
    {19, 65019, "aes", "gcm12", "rfc4106(gcm(aes))", 256, 4, 96, 0, false},
    {20, 65020, "aes", "gcm16", "rfc4106(gcm(aes))", 256, 4, 128, 0, false},
    {28, 65028, "chacha20poly1305", NULL, "rfc7539esp(chacha20,poly1305)", 256, 4, 128, 20, false},
};

static const struct hash hashes[] = {
    {1, 1, "md5", "hmac(md5)", 16, 96, true},
    {2, 2, "sha1", "hmac(sha1)", 20, 96, false},
    {5, 4, "sha256", "hmac(sha256)", 32, 128, false},
    {6, 5, "sha384", "hmac(sha384)", 48, 192, false},
    {7, 6, "sha512", "hmac(sha512)", 64, 256, false},
};

static const char *const dh_groups[] = {
    [1] = "modp768",   [2] = "modp1024",  [5] = "modp1536",  [14] = "modp2048", [15] = "modp3072",
    [16] = "modp4096", [17] = "modp6144", [18] = "modp8192", [19] = "ecp256",   [20] = "ecp384",
    [21] = "ecp521",   [31] = "x25519",   [32] = "x448",
};

const char *protocol_name(uint8_t protocol)
{
    if (protocol == IPPROTO_COMP)
        return "IPComp";
    return protocol == IPPROTO_AH ? "AH" : "ESP";
}

const struct cipher *cipher_for_esp(uint32_t number)
{
    for (size_t i = 0; i < G_N_ELEMENTS(ciphers); i++) {
        if (ciphers[i].esp_number == number)
            return &ciphers[i];
    }
    return NULL;
}

const struct cipher *cipher_for_ike(uint32_t number)
{
    for (size_t i = 0; i < G_N_ELEMENTS(ciphers); i++) {
        if (number != 0 && ciphers[i].ike_number == number)
            return &ciphers[i];
    }
    return NULL;
}

const struct cipher *cipher_for_kernel(const char *name, unsigned icv_bits)
{
    for (size_t i = 0; i < G_N_ELEMENTS(ciphers); i++) {
        if (strcmp(ciphers[i].kernel_name, name) == 0 && ciphers[i].icv_bits == icv_bits)
            return &ciphers[i];
    }
    return NULL;
}

const struct hash *hash_for_esp(uint32_t number)
{
    for (size_t i = 0; i < G_N_ELEMENTS(hashes); i++) {
        if (hashes[i].esp_number == number)
            return &hashes[i];
    }
    return NULL;
}

const struct hash *hash_for_ike(uint32_t number)
{
    for (size_t i = 0; i < G_N_ELEMENTS(hashes); i++) {
        if (hashes[i].ike_number == number)
            return &hashes[i];
    }
    return NULL;
}

const struct hash *hash_for_kernel(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(hashes); i++) {
        if (strcmp(hashes[i].kernel_name, name) == 0)
            return &hashes[i];
    }
    return NULL;
}

const char *dh_group_keyword(uint32_t number)
{
    return number < G_N_ELEMENTS(dh_groups) ? dh_groups[number] : NULL;
}

bool dh_group_is_weak(uint32_t number)
{
    return number < STRONG_GROUP_MIN && dh_groups[number] != NULL;
}

bool cipher_takes_key(const struct cipher *cipher, uint64_t bits)
{
    return bits == cipher->key_bits || (cipher->mode != NULL && (bits == 128 || bits == 192));
}

unsigned cipher_rounds(const struct cipher *cipher, unsigned bits)
{
    return cipher->rounds != 0 || bits == 0 ? cipher->rounds : 6 + bits / 32;
}

char *algorithms_keywords(const struct cipher *cipher, unsigned bits, const struct hash *integrity)
{
    if (cipher == NULL)
        return g_strdup(integrity != NULL ? integrity->keyword : "");
    GString *text = g_string_new(NULL);
    const char *name = cipher->keyword;
    const char *mode = cipher->mode;

    if (mode == NULL)
        g_string_append(text, name);
    else if (bits != 0)
        g_string_append_printf(text, "%s%u%s", name, bits, mode);
    else
        g_string_append_printf(text, "%s256%s-%s192%s-%s128%s", name, mode, name, mode, name, mode);
    if (integrity != NULL)
        g_string_append_printf(text, "-%s", integrity->keyword);
    return g_string_free(text, FALSE);
}
