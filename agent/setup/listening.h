/* Makes snmpd listen where a manager can reach it. */
#pragma once

#include "base/address.h"
#include "setup/snmpd_conf.h"

enum { SNMP_PORT = 161 };

struct endpoint {
    struct address address; /* all zeros for every address of the family; none for a host name */
    unsigned port;
};

/* Opens snmpd at `wanted`; or, given no address, at every address unless it is reachable already.
 * Returns where a manager finds it. A new directive goes to the end of `block`. */
struct endpoint listening_open(struct snmpd_conf *conf, const struct address *wanted,
                               GString *block);

/* Reads ADDRESS, ADDRESS:PORT or [ADDRESS]:PORT. Leaves the port as it is if there is none. */
bool endpoint_parse(const char *text, struct endpoint *endpoint);

/* As Net-SNMP writes it, such as udp6:[2001:db8::1]:161. */
char *endpoint_transport(const struct endpoint *endpoint);

bool address_is_wildcard(const struct address *address);
