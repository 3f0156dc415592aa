/* The file in which setup gives snmpd the user's keys.
 *
 * snmpd saves its users in the snmpd.conf of its persistent directory, and those override any in
 * /etc. It reads this file after that one and never writes it, so new keys here do take effect. For
 * the same reason they must go before a manager changes them. */
#pragma once

#include "setup/conf_file.h"

#define DEFAULT_SNMPD_STATE "/var/lib/snmp"

struct conf_file *keys_file_read(const char *snmpd_state, GError **error);

/* Whether setup has made this user, whoever has its keys now. */
bool keys_file_knows(const struct conf_file *file, const char *user);

/* The engine ID that snmpd last had; empty if it has never run. */
GByteArray *saved_engine_id(const char *snmpd_state);

bool setup_keys_present(const char *snmpd_state);

/* Does nothing where there are none. Otherwise *erased gets what puts them back. */
bool setup_keys_erase(const char *snmpd_state, char **erased, GError **error);
bool setup_keys_restore(const char *snmpd_state, const char *erased, GError **error);
