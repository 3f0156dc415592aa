#include "ipsec/algorithms.h"

#include <glib.h>
#include <string.h>

static const struct cipher ciphers[] = {
    {11, 0, "null", "ecb(cipher_null)", KEYS_NONE, 0, 0},
    {12, 7, "", "cbc(aes)", KEYS_AES, 0, 0},
    {13, 65013, "ctr", "rfc3686(ctr(aes))", KEYS_AES, 4, 0},
    {18, 65018, "gcm8", "rfc4106(gcm(aes))", KEYS_AES, 4, 64},
    {19, 65019, "gcm12", "rfc4106(gcm(aes))", KEYS_AES, 4, 96},
    {20, 65020, "gcm16", "rfc4106(gcm(aes))", KEYS_AES, 4, 128},
    {28, 65028, "chacha20poly1305", "rfc7539esp(chacha20,poly1305)", KEYS_256, 4, 128},
};

static const struct hash hashes[] = {
    {2, 2, "sha1", "hmac(sha1)", 20, 96},
    {5, 4, "sha256", "hmac(sha256)", 32, 128},
    {6, 5, "sha384", "hmac(sha384)", 48, 192},
    {7, 6, "sha512", "hmac(sha512)", 64, 256},
};

static const char *const dh_groups[] = {
    [14] = "modp2048", [15] = "modp3072", [16] = "modp4096", [17] = "modp6144", [18] = "modp8192",
    [19] = "ecp256",   [20] = "ecp384",   [21] = "ecp521",   [31] = "x25519",   [32] = "x448",
};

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

bool cipher_takes_key(const struct cipher *cipher, uint64_t bits)
{
    if (cipher->keys == KEYS_AES)
        return bits == 128 || bits == 192 || bits == 256;
    return bits == (cipher->keys == KEYS_256 ? 256 : 0);
}

char *algorithms_keywords(const struct cipher *cipher, unsigned bits, const struct hash *integrity)
{
    GString *text = g_string_new(NULL);
    const char *mode = cipher->keyword;

    if (cipher->keys != KEYS_AES)
        g_string_append(text, cipher->keyword);
    else if (bits != 0)
        g_string_append_printf(text, "aes%u%s", bits, mode);
    else
        g_string_append_printf(text, "aes256%s-aes192%s-aes128%s", mode, mode, mode);
    if (integrity != NULL)
        g_string_append_printf(text, "-%s", integrity->keyword);
    return g_string_free(text, FALSE);
}
