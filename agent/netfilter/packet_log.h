/* Receives the packets of rules that log, and writes a line for each to the agent's log. */
#pragma once

#include "plan/box.h"

#include <glib.h>

/* With the rest of a notification, this much of a packet fits in one Ethernet frame. */
enum { LONGEST_EXCERPT = 1024 };

struct logged_packet {
    const char *rule;
    struct address addresses[END_COUNT];
    const uint8_t *bytes; /* from the IP header on, cut to LONGEST_EXCERPT */
    size_t size;
    unsigned arrival_interface, departure_interface; /* 0 where the gateway itself is that end */
    uint32_t mark;
};

struct packet_log;

/* Calls back from the default main context. */
struct packet_log *packet_log_new(void (*heard)(const struct logged_packet *packet, void *data),
                                  void *data, GError **error);
void packet_log_free(struct packet_log *log);
