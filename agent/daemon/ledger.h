/* What has been acknowledged: the rows on disk, and the marks by which a manager recognises them.
 */
#pragma once

#include "daemon/countdown.h"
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

/* What is recorded with each change, beside its rows. */
struct standing {
    struct stamp stamp;
    struct countdown countdown;
};

struct ledger {
    struct state *state;
    struct digest digest;
    struct standing standing;
    bool has_checkpoint; /* the undo log may have entries */
    char *damaged;       /* the name under which a damaged state file was set aside, or NULL */
};

/* Fills the store from the state file. */
bool ledger_open(struct ledger *ledger, const char *directory, struct store *store, GError **error);
void ledger_close(struct ledger *ledger);

/* Sets a damaged state file aside, and starts another with the store's scalars. */
bool ledger_start_over(struct ledger *ledger, const char *directory, struct store *store,
                       GError **error);
void ledger_forget_damage(struct ledger *ledger);

/* The saved numbering of the tunnels, or NULL. */
GBytes *ledger_numbering(struct ledger *ledger);

/* The standing after one more change: the next serial, no tag, and the same countdown. */
struct standing ledger_next(const struct ledger *ledger);

/* Records a transaction, or with `undone` its reversal. `numbering` is NULL if unchanged. A
 * standing that starts the countdown makes the rows before the transaction the checkpoint. */
bool ledger_record(struct ledger *ledger, const struct transaction *transaction, bool undone,
                   const struct standing *standing, GBytes *numbering, GError **error);

/* Fills an empty transaction with the way back to the checkpoint. */
bool ledger_recall(struct ledger *ledger, struct store *store, struct transaction *transaction,
                   GError **error);

/* Erases a checkpoint whose countdown has stopped. That is a step of its own, because snmpd may
 * take back the SET that stopped it. */
void ledger_tidy(struct ledger *ledger);
