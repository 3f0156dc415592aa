/* The command line of `palisade-agent setup`. */
#pragma once

#include "setup/listening.h"

/* The strings belong to argv. */
struct setup_options {
    const char *user, *name;
    const char *snmpd_conf, *snmpd_state, *strongswan_conf;
    struct address address;    /* none unless given */
    struct endpoint trap_sink; /* likewise */
    bool help;
};

bool setup_options_parse(struct setup_options *options, int argc, char **argv, GError **error);
void setup_options_print_help(void);
