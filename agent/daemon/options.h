/* The command line, and the file that --config names. */
#pragma once

#include "netfilter/netfilter.h"

#include <glib.h>

struct options {
    char *agentx, *state_dir, *vici, *snmpd_state;
    GArray *managers;    /* struct prefix */
    GArray *snmp_ports;  /* uint16_t; if empty, those that snmpd turns out to listen on */
    GPtrArray *hairpins; /* names of interfaces */
    enum backend_kind backend;
    struct marks marks;
    bool once, release, help, version;
};

/* Clear the options afterwards, whatever the result. */
bool options_parse(struct options *options, int argc, char **argv, GError **error);
void options_clear(struct options *options);

void options_print_help(void);
