/* Writes a line to the agent's log for the packets of rules that log. */
#pragma once

#include <glib.h>

struct packet_log;

struct packet_log *packet_log_new(GError **error);
void packet_log_free(struct packet_log *log);
