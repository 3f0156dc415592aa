#include "ipsec/failures.h"

#include <glib.h>

const char failure_silence[] =
    "the peer does not answer; check its address, and that IKE can reach it";
const char failure_unapproved[] =
    "the peer's certificate is not the one that is expected, or is yet to be vetted";

static const char other_key[] = "the peer's pre-shared key differs; give both ends the same key";

static const struct {
    const char *pattern, *words;
} failures[] = {
    {"received AUTHENTICATION_FAILED*",
     "the peer rejects this gateway; check that both ends have the same identities and key"},
    {"tried * MAC mismatched", other_key},
    {"no trusted * public key found*",
     "the peer's certificate is out of date, from an unknown CA, or lacks its identity"},
    {"constraint check failed: peer not authenticated by CA*",
     "the peer's certificate is not from the CA of its service; check ipsaCredMngName"},
    {"constraint check failed: peer not authenticated with peer cert*", failure_unapproved},
    {"*signatures not acceptable",
     "a key in the peer's chain is weak; use RSA with 2048 bits or more, or ECDSA"},
    {"received NO_PROPOSAL_CHOSEN*", "the peer accepts none of the proposals, or has no tunnel to "
                                     "this gateway; check its settings"},
    {"no acceptable proposal found",
     "none of the peer's proposals is acceptable; give both ends one in common"},
    {"received TS_UNACCEPTABLE*",
     "the peer rejects the traffic selectors; give both ends the same networks and label"},
    {"traffic selectors * unacceptable",
     "the peer's traffic selectors fit no tunnel; give both ends the same networks and label"},
    {"unable to install *IPsec SA*",
     "the kernel refuses the SAs; load its modules for ESP and for the cipher"},
    {"establishing IKE_SA failed, peer not responding", failure_silence},

    /* IKEv1 has words of its own. A wrong key shows only as a message that cannot be read. */
    {"invalid HASH_V1 payload length, decryption failed*", other_key},
    {"received INVALID_ID_INFORMATION*", "the peer rejects the traffic selectors or the identity; "
                                         "give both ends the same networks and identities"},
};

const char *failure_in_log(const char *line)
{
    for (size_t i = 0; i < G_N_ELEMENTS(failures); i++) {
        if (g_pattern_match_simple(failures[i].pattern, line))
            return failures[i].words;
    }
    return NULL;
}
