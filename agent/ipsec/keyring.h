/* The private keys and CA certificates that the connections need in charon. */
#pragma once

#include "ipsec/pki.h"
#include "ipsec/vici.h"

/* One audit's view of charon's private keys. */
struct keyring {
    struct vici *vici;
    GHashTable *held, *own, *needed; /* sets of key IDs */
    bool refilled; /* a key was missing, so charon may have lost its certificates too */
};

/* `secrets` is charon's reply to get-shared. */
void keyring_open(struct keyring *keyring, struct vici *vici, const struct vici_node *secrets);
void keyring_close(struct keyring *keyring);

/* Notes that the key is needed, and gives it to charon if that lacks it. */
bool keyring_need(struct keyring *keyring, const struct pki *pki, GError **error);

/* Unloads the keys that the agent once loaded, and that nothing needs. */
void keyring_sweep(struct keyring *keyring);

/* Loads the CAs that either end's chain passes through. VICI cannot unload a certificate. */
bool keyring_load_authorities(struct keyring *keyring, const struct pki *pki, GError **error);
