#include "snmp/netsnmp.h"

#include "base/error.h"
#include "setup/user.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define AUTH_VARIABLE "PALISADE_AUTH_PASS"
#define PRIV_VARIABLE "PALISADE_PRIV_PASS"
#define SHA_256_OID ".1.3.6.1.6.3.10.1.1.5"
#define AES_128_OID ".1.3.6.1.6.3.10.1.2.4"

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

struct master_key {
    uint8_t bytes[USM_AUTH_KU_LEN];
    size_t size;
};

static bool derive(const char *passphrase, struct master_key *key)
{
    key->size = sizeof key->bytes;
    return generate_Ku(usmHMAC192SHA256AuthProtocol, G_N_ELEMENTS(usmHMAC192SHA256AuthProtocol),
                       (const uint8_t *)passphrase, strlen(passphrase), key->bytes,
                       &key->size) == SNMPERR_SUCCESS;
}

/* The first `size` octets of the key that RFC 3414 localises to an engine. */
static char *localise(const struct master_key *key, const GByteArray *engine, size_t size)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(sum, key->bytes, (gssize)key->size);
    g_checksum_update(sum, engine->data, engine->len);
    g_checksum_update(sum, key->bytes, (gssize)key->size);
    return g_strndup(g_checksum_get_string(sum), 2 * size);
}

/* snmpd refuses to change the keys of a user that createUser has made since it started. So the user
 * is given again, active and non-volatile, in the form in which snmpd saves it. */
static void add_saved_form(GString *text, const char *user, const GByteArray *engine,
                           const struct master_key *auth, const struct master_key *priv)
{
    enum { AES_128_BYTES = 16 };
    g_autofree char *id = to_hex(engine->data, engine->len);
    g_autofree char *auth_key = localise(auth, engine, auth->size);
    g_autofree char *priv_key = localise(priv, engine, AES_128_BYTES);
    g_string_append_printf(text,
                           "usmUser 1 3 0x%s \"%s\" \"%s\" NULL " SHA_256_OID " 0x%s " AES_128_OID
                           " 0x%s \"\"\n",
                           id, user, user, auth_key, priv_key);
}

char *user_directives(const char *user, const struct passphrases *passphrases,
                      const GByteArray *engine, GError **error)
{
    struct master_key auth;
    struct master_key priv;
    if (!derive(passphrases->auth, &auth) || !derive(passphrases->priv, &priv)) {
        fail(error, "this Net-SNMP has no SHA-256. Install one that was built with OpenSSL.");
        return NULL;
    }
    g_autofree char *auth_key = to_hex(auth.bytes, auth.size);
    g_autofree char *priv_key = to_hex(priv.bytes, priv.size);
    GString *text = g_string_new("");
    g_string_printf(text, "createUser %s SHA-256 -m %s AES -m %s\n", user, auth_key, priv_key);
    if (engine->len != 0)
        add_saved_form(text, user, engine, &auth, &priv);
    return g_string_free(text, FALSE);
}
