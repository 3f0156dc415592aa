/* A quick 64-bit hash, for naming things by their content. It is not cryptographic.
 *
 * Chain names and the state file's column tags derive from it, so it must never change. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t hash_number(uint64_t hash, uint64_t number)
{
    uint64_t x = (hash * 0x9e3779b97f4a7c15U + 1) ^ number;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93U;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93U;
    return x ^ x >> 32;
}

static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    hash = hash_number(hash, size);
    for (; size >= sizeof(uint64_t); bytes += sizeof(uint64_t), size -= sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, bytes, sizeof word);
        hash = hash_number(hash, word);
    }
    uint64_t tail = 0;
    for (size_t i = 0; i < size; i++)
        tail = tail << 8 | bytes[i];
    return hash_number(hash, tail);
}

static inline uint64_t hash_text(uint64_t hash, const char *text)
{
    return hash_bytes(hash, text, strlen(text));
}

/* A hash as the key of a GHashTable made with g_direct_hash. */
static inline void *hash_as_key(uint64_t hash)
{
    _Static_assert(sizeof(void *) == sizeof hash, "the agent needs a 64-bit machine");
    return (void *)hash; /* NOLINT(performance-no-int-to-ptr) */
}
