/* An eBPF program that tc runs on whatever leaves by any interface but loopback. That is after the
 * rules, fragmentation and IPsec. Each program has a filter priority to itself. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Replaces what has that priority. */
bool egress_attach(uint32_t priority, int fd, GError **error);

/* The clsact qdiscs stay, since other programs may have come to use them. */
void egress_detach(uint32_t priority);

/* False once an interface has lost it, or a new one has come. */
bool egress_is_everywhere(uint32_t priority);
