/* What has been acknowledged: the rows on disk, and the marks by which a manager recognises them.
 */
#pragma once

#include "store/digest.h"
#include "store/state.h"
#include "store/transaction.h"

enum { TAG_MAX = 32 };

/* palisadeChangeSerial and palisadeChangeTag. */
struct stamp {
    uint32_t serial;
    uint32_t tag_size;
    uint8_t tag[TAG_MAX];
};

struct ledger {
    struct state *state;
    struct digest digest;
    struct stamp stamp;
};

/* Fills the store from the state file. */
bool ledger_open(struct ledger *ledger, const char *directory, struct store *store, GError **error);
void ledger_close(struct ledger *ledger);

/* The saved numbering of the tunnels, or NULL. */
GBytes *ledger_numbering(struct ledger *ledger);

/* Records a transaction, or with `undone` its reversal. `numbering` is NULL if unchanged. */
bool ledger_record(struct ledger *ledger, const struct transaction *transaction, bool undone,
                   const struct stamp *stamp, GBytes *numbering, GError **error);
