/* Turns the packets of rules that log into RFC 4807's notifications. */
#pragma once

#include "daemon/enforcer.h"
#include "daemon/notifier.h"

struct packet_watch;

struct packet_watch *packet_watch_new(const struct enforcer *enforcer, struct notifier *notifier,
                                      GError **error);
void packet_watch_free(struct packet_watch *watch);
