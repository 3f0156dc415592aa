/* Finding the ports of snmpd, so that no policy can lock the manager out of an unusual one. */
#pragma once

#include <glib.h>

/* The UDP ports (uint16_t, ascending) of the process at the other end of a Unix socket. Empty if
 * they cannot be learnt. */
GArray *peer_udp_ports(int socket);
