/* Asks the kernel which kinds of SA it can make, without making one. */
#pragma once

#include "ipsec/algorithms.h"

/* With IPPROTO_ESP, IPPROTO_AH or IPPROTO_COMP. */
bool probe_protocol(uint8_t protocol);

/* In ESP. */
bool probe_cipher(const struct cipher *cipher);

/* In ESP or in AH. */
bool probe_integrity(const struct hash *hash);
