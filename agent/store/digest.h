/* palisadeDigest: the XOR of a keyed hash of each row, so a change costs only its own rows. */
#pragma once

#include "store/store.h"

enum { DIGEST_SIZE = 32 };

struct digest {
    uint8_t key[DIGEST_SIZE]; /* never leaves the gateway, so credentials cannot be guessed at */
    uint8_t sum[DIGEST_SIZE];
};

/* Adds the row, or takes it away again. NULL does nothing, nor do the gateway's own keys, which are
 * no part of its policy. */
void digest_toggle(struct digest *digest, const struct row *row);

/* Starts again from all the rows of the store. */
void digest_store(struct digest *digest, struct store *store);
