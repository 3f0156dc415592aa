/* Authentication by signature: the gateway's certificate, and whom it believes. */
#include "ike_rows.h"

static bool read_own(struct reading *reading, const struct row *ike_action, const struct row *ours)
{
    struct pki *pki = reading->tunnel->ike.pki;
    if (ours == NULL || !credential_is_x509(ours))
        return refuse(reading->fault, ike_action, &ipiaIkeActIdentityContext,
                      "signatures need a certificate. Name an x509 credential in the row of "
                      "ipiaIkeIdentityTable that has this type and context.");
    if (!credential_is_usable(reading, ours))
        return true;
    if (row_text(ours, &palisadeCredKeyName)[0] != '\0') {
        const struct row *holder =
            reading_follow(reading, ours, &palisadeCredKeyName, &ipsaCredentialTable);
        if (holder == NULL || !credential_is_usable(reading, holder))
            return holder != NULL;
    }
    pki->own = credential_material(reading->store, ours);
    pki->key = credential_key(reading->store, ours, material_certificate(pki->own), reading->fault);
    if (pki->key == NULL)
        return false;

    bool is_rsa = EVP_PKEY_is_a(pki->key->key, "RSA");
    if (!ike_action_proposes(reading->store, ike_action, is_rsa ? AUTH_RSA : AUTH_ECDSA))
        return refuse(reading->fault, ike_action, NULL,
                      "the gateway's key is for %s. Give a proposal the "
                      "ipiaIkePropAuthenticationMethod %d.",
                      is_rsa ? "RSA" : "ECDSA", is_rsa ? AUTH_RSA : AUTH_ECDSA);
    return read_authorities(reading, ours, pki->issuers);
}

static bool reaches_root(const GPtrArray *authorities)
{
    const struct material *top = authorities->pdata[authorities->len - 1];
    for (unsigned i = 0; i < top->certificates->len; i++) {
        if (certificate_is_root(top->certificates->pdata[i]))
            return true;
    }
    return false;
}

static bool read_service(struct reading *reading, const struct row *credential)
{
    struct pki *pki = reading->tunnel->ike.pki;
    if (!read_authorities(reading, credential, pki->authorities))
        return false;
    if (reading->tunnel->obstacle != NULL || pki->authorities->len == 0)
        return true;
    const struct row *service =
        reading_follow(reading, credential, &ipsaCredMngName, &ipiaIpsecCredMngServiceTable);
    pki->longest_chain = (unsigned)row_number(service, &ipiaIcmsMaxChainLength);
    return reaches_root(pki->authorities) ||
           refuse(reading->fault, service, &ipiaIcmsCredentialName,
                  "charon believes only a chain that ends in a self-signed root. Append the CAs "
                  "above this one, or name their service in its ipsaCredMngName.");
}

/* A peer that has no credential is of the gateway's own CA. */
static bool read_trust(struct reading *reading, const struct row *peer, const struct row *theirs,
                       const struct row *ours)
{
    struct pki *pki = reading->tunnel->ike.pki;
    if (theirs != NULL && !credential_is_usable(reading, theirs))
        return true;
    pki->peer = credential_material(reading->store, theirs);
    X509 *certificate = material_certificate(pki->peer);
    if (certificate == NULL)
        g_clear_pointer(&pki->peer, material_unref);
    else if (certificate_is_ca(certificate) && !certificate_is_root(certificate))
        return refuse(reading->fault, peer, &ipsaPeerIdCredentialName,
                      "holds a CA's certificate, not the peer's. Make that a service, and name an "
                      "empty credential that has it as ipsaCredMngName.");
    if (!read_service(reading, theirs != NULL ? theirs : ours))
        return false;
    return pki->peer != NULL || pki->authorities->len > 0 || reading->tunnel->obstacle != NULL ||
           refuse(reading->fault, peer, &ipsaPeerIdCredentialName,
                  "nothing says whose signature to believe. Name an x509 credential that holds the "
                  "peer's certificate, or that has its CA as ipsaCredMngName.");
}

bool read_certificates(struct reading *reading, const struct row *ike_action,
                       const struct row *peer, const struct row *theirs, const struct row *ours)
{
    reading->tunnel->ike.pki = pki_new();
    return read_own(reading, ike_action, ours) && read_trust(reading, peer, theirs, ours);
}
