/* Gives charon what each end of a connection proves itself with. */
#include "ipsec/charon_private.h"

#include "base/hash.h"

#include <string.h>

bool proofs_load_secret(struct vici *vici, const struct connection *connection,
                        struct loaded *loaded, bool present, GError **error)
{
    GBytes *psk = connection->tunnel->ike.psk;
    if (present && loaded->psk != NULL && g_bytes_equal(loaded->psk, psk))
        return true;

    g_autoptr(GByteArray) request = connection_key_request(connection);
    bool done = vici_command(vici, "load-shared", request, error);
    explicit_bzero(request->data, request->len);
    g_bytes_unref(loaded->psk);
    loaded->psk = done ? g_bytes_ref(psk) : NULL;
    loaded->failure = NULL;
    return done;
}

/* Equal certificates, and equal material, are at one address while the agent holds them. */
static uint64_t sum_of(const GPtrArray *objects)
{
    uint64_t sum = 1;
    for (unsigned i = 0; i < objects->len; i++)
        sum += hash_number(0, (uintptr_t)objects->pdata[i]);
    return sum;
}

bool proofs_load_certificates(struct keyring *keyring, struct vetting *vetting,
                              const struct connection *connection, struct loaded *loaded,
                              GError **error)
{
    const struct pki *pki = connection->tunnel->ike.pki;
    if (!keyring_need(keyring, pki, error))
        return false;
    if (pki->peer == NULL)
        vetting_judge(vetting, connection, &loaded->approval);

    uint64_t stamp = hash_number(hash_number((uintptr_t)pki->own, (uintptr_t)pki->peer),
                                 hash_number(sum_of(pki->issuers), sum_of(pki->authorities)));
    if (loaded->approval.enforced)
        stamp = hash_number(stamp, sum_of(loaded->approval.certificates));
    if (stamp == loaded->certificates && !keyring->refilled)
        return true;
    loaded->stale = true;
    loaded->certificates = keyring_load_authorities(keyring, pki, error) ? stamp : 0;
    return loaded->certificates != 0;
}

void proofs_follow_approval(struct supervisor *supervisor, const struct connection *connection,
                            struct loaded *loaded)
{
    struct approval *approval = &loaded->approval;
    if (approval->withdrawn) {
        /* By name, since the audit's list lacks the IKE SAs that charon was working on. */
        supervisor_end_sessions(supervisor, connection);
        loaded->outdated = true;
    }
    for (unsigned i = 0; approval->grown && loaded->challenged && i < connection->members->len; i++)
        supervisor_resume(supervisor,
                          ((struct tracked *)connection->members->pdata[i])->tunnel->number);
    loaded->challenged &= !approval->grown;
    approval->withdrawn = approval->grown = false;
}
