/* snmpd's configuration: one file, and those that it includes. */
#pragma once

#include "setup/conf_file.h"

struct snmpd_conf {
    GPtrArray *files;      /* struct conf_file, the main one first */
    GPtrArray *directives; /* struct conf_line with a token and a value, in snmpd's order */
};

/* Clear it afterwards, whatever the result. */
bool snmpd_conf_read(struct snmpd_conf *conf, const char *path, GError **error);
void snmpd_conf_clear(struct snmpd_conf *conf);

/* The last directive with this token, outside setup's block; or NULL. */
struct conf_line *snmpd_conf_last(const struct snmpd_conf *conf, const char *token);
