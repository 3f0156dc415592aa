/* The SNMPv3 user: its passphrases, and the directive that gives snmpd its keys. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct passphrases {
    char *auth, *priv; /* both NULL if the user keeps its keys */
    bool generated;
};

/* Takes them from the environment, else from a terminal. Failing both, an existing user keeps its
 * keys, and a new one gets random passphrases. Clear them afterwards, whatever the result. */
bool passphrases_obtain(struct passphrases *passphrases, bool user_exists, GError **error);
void passphrases_clear(struct passphrases *passphrases);

/* The lines that make the user. They hold the keys that the passphrases give, but not the
 * passphrases. `engine` is snmpd's engine ID, and is empty if snmpd has never run. */
char *user_directives(const char *user, const struct passphrases *passphrases,
                      const GByteArray *engine, GError **error);
