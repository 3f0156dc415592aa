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

/* A createUser line. It holds the keys that the passphrases give, but not the passphrases. */
char *user_directive(const char *user, const struct passphrases *passphrases, GError **error);
