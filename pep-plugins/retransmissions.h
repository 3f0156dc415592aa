/* What the normalizer remembers of TCP streams. The agent sizes the maps by these. */
#pragma once

#include <linux/types.h>

enum { BLOCK_BYTES = 256, BLOCK_WORDS = BLOCK_BYTES / 8 };

/* One direction of a connection. */
struct stream {
    __u64 source[2], destination[2], ports;
};

/* What a stream's receiver has said. Its sender cannot change this without forging an address. */
struct receiver {
    __u64 first_sequence; /* tells apart connections that use the same ports in turn */
    __u64 acknowledged;
};

struct block_key {
    struct stream stream;
    __u64 connection, number;
};

/* An aligned stretch of a stream, so that it does not matter where segments are cut. */
struct block {
    __u64 data[BLOCK_WORDS];
    __u64 known[BLOCK_WORDS]; /* all ones for each octet that has been seen */
};
