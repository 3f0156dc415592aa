/* What it means for a packet to match a term of a tree. */
#pragma once

#include "plugin.h"

enum direction { INGRESS, EGRESS, DIRECTION_COUNT };

/* What a rule does with the packets that it is first to match. */
struct decision {
    const char *rule; /* NULL where a missing row makes the group drop */
    enum verdict verdict;
    bool log;
    uint16_t tunnel_count;
    const unsigned *tunnels; /* the numbers of those that a protected packet may use */
    bool admits_clear;       /* one of them leaves no arrival mark: see tunnel_arrival() */
    uint32_t traffic_class;
};

enum outcome_kind {
    OUTCOME_JUDGE,
    OUTCOME_STEER, /* the packet must leave by the tunnel with this number; 0 for none */
    OUTCOME_ROUTE, /* the packet will leave by the port with this number */
};

struct outcome {
    enum outcome_kind kind;
    unsigned number;
    /* The decision of each binding. They are one and the same but in a tree that serves both. */
    const struct decision *decisions[DIRECTION_COUNT];
};
