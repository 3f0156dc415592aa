#include "snmp/netsnmp.h"

#include "base/error.h"
#include "setup/user.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define AUTH_VARIABLE "PALISADE_AUTH_PASS"
#define PRIV_VARIABLE "PALISADE_PRIV_PASS"

enum { RANDOM_BYTES = 16 };

static char *to_hex(const uint8_t *bytes, size_t size)
{
    GString *text = g_string_new("");
    for (size_t i = 0; i < size; i++)
        g_string_append_printf(text, "%02x", bytes[i]);
    return g_string_free(text, FALSE);
}

static bool generate(char **passphrase, GError **error)
{
    uint8_t bytes[RANDOM_BYTES];
    if (getentropy(bytes, sizeof bytes) != 0)
        return fail(error,
                    "the kernel gives no random bytes: %s. Set " AUTH_VARIABLE " and " PRIV_VARIABLE
                    ".",
                    g_strerror(errno));
    *passphrase = to_hex(bytes, sizeof bytes);
    return true;
}

static bool check_length(const char *what, const char *passphrase, GError **error)
{
    return (passphrase && strlen(passphrase) >= USM_LENGTH_P_MIN) ||
           fail(error, "%s is %s. Give at least %d characters.", what,
                passphrase ? "too short" : "not set", USM_LENGTH_P_MIN);
}

/* The person types it again for `palisade gateway add`, which shows up any slip. */
static char *ask(const char *prompt)
{
    const char *answer = getpass(prompt);
    return answer && *answer ? g_strdup(answer) : NULL;
}

bool passphrases_obtain(struct passphrases *passphrases, bool user_exists, GError **error)
{
    *passphrases =
        (struct passphrases){g_strdup(g_getenv(AUTH_VARIABLE)), g_strdup(g_getenv(PRIV_VARIABLE))};
    if (passphrases->auth || passphrases->priv)
        return check_length(AUTH_VARIABLE, passphrases->auth, error) &&
               check_length(PRIV_VARIABLE, passphrases->priv, error);

    if (isatty(STDIN_FILENO))
        passphrases->auth = ask(user_exists ? "Authentication passphrase (Enter keeps both): "
                                            : "Authentication passphrase (Enter makes up both): ");
    if (passphrases->auth) {
        passphrases->priv = ask("Privacy passphrase: ");
        return check_length("the authentication passphrase", passphrases->auth, error) &&
               check_length("the privacy passphrase", passphrases->priv, error);
    }
    passphrases->generated = !user_exists;
    return user_exists ||
           (generate(&passphrases->auth, error) && generate(&passphrases->priv, error));
}

void passphrases_clear(struct passphrases *passphrases)
{
    g_clear_pointer(&passphrases->auth, g_free);
    g_clear_pointer(&passphrases->priv, g_free);
}

/* The master key of RFC 3414, which snmpd localises to its own engine ID. */
static char *master_key(const char *passphrase)
{
    uint8_t key[USM_AUTH_KU_LEN];
    size_t size = sizeof key;
    if (generate_Ku(usmHMAC192SHA256AuthProtocol, G_N_ELEMENTS(usmHMAC192SHA256AuthProtocol),
                    (const uint8_t *)passphrase, strlen(passphrase), key, &size) != SNMPERR_SUCCESS)
        return NULL;
    return to_hex(key, size);
}

char *user_directive(const char *user, const struct passphrases *passphrases, GError **error)
{
    g_autofree char *auth = master_key(passphrases->auth);
    g_autofree char *priv = master_key(passphrases->priv);
    if (auth && priv)
        return g_strdup_printf("createUser %s SHA-256 -m %s AES -m %s\n", user, auth, priv);
    fail(error, "this Net-SNMP has no SHA-256. Install one that was built with OpenSSL.");
    return NULL;
}
