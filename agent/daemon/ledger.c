#include "daemon/ledger.h"

#include "base/error.h"
#include "mib.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

#define FACT_DIGEST_KEY "digest-key"
#define FACT_STAMP "stamp"
#define FACT_COUNTDOWN "countdown"
#define FACT_NUMBERING "tunnel-numbers"
#define FACT_DAMAGED "damaged"

static bool read_fact(struct state *state, const char *name, void *into, size_t size)
{
    g_autoptr(GBytes) fact = state_fact(state, name);
    if (fact == NULL || g_bytes_get_size(fact) != size)
        return false;
    memcpy(into, g_bytes_get_data(fact, NULL), size);
    return true;
}

/* The serial starts anywhere, so that a manager cannot mistake a new state for an old one. */
static bool start_afresh(struct ledger *ledger, struct store *store, GError **error)
{
    if (getrandom(ledger->digest.key, sizeof ledger->digest.key, 0) < 0)
        return fail(error, "cannot make the digest's key: %s", g_strerror(errno));
    struct stamp *stamp = &ledger->standing.stamp;
    *stamp = (struct stamp){.serial = (uint32_t)g_random_int_range(0, INT32_MAX / 2)};
    state_begin(ledger->state);
    state_write_fact(ledger->state, FACT_DIGEST_KEY, ledger->digest.key, sizeof ledger->digest.key);
    state_write_fact(ledger->state, FACT_STAMP, stamp, sizeof *stamp);
    if (ledger->damaged) {
        state_write_fact(ledger->state, FACT_DAMAGED, ledger->damaged, strlen(ledger->damaged));
        state_write_row(ledger->state, NULL, store_scalars(store));
    }
    return state_commit(ledger->state, error);
}

bool ledger_open(struct ledger *ledger, const char *directory, struct store *store, GError **error)
{
    struct state *state = ledger->state = state_open(directory, error);
    if (state == NULL || !state_load(state, store, error))
        return false;
    struct countdown *countdown = &ledger->standing.countdown;
    ledger->has_checkpoint = read_fact(state, FACT_COUNTDOWN, countdown, sizeof *countdown);
    if (!ledger->has_checkpoint)
        countdown->state = palisadeConfirmState_none;

    struct stamp *stamp = &ledger->standing.stamp;
    bool known = read_fact(state, FACT_DIGEST_KEY, ledger->digest.key, sizeof ledger->digest.key) &&
                 read_fact(state, FACT_STAMP, stamp, sizeof *stamp) && stamp->tag_size <= TAG_MAX;
    if (known)
        state_seal(state);
    else if (!start_afresh(ledger, store, error))
        return false;
    digest_store(&ledger->digest, store);

    g_autoptr(GBytes) damaged = state_fact(state, FACT_DAMAGED);
    if (damaged && g_bytes_get_size(damaged) != 0)
        ledger->damaged = g_strndup(g_bytes_get_data(damaged, NULL), g_bytes_get_size(damaged));
    return true;
}

bool ledger_start_over(struct ledger *ledger, const char *directory, struct store *store,
                       GError **error)
{
    *ledger = (struct ledger){.standing.countdown.state = palisadeConfirmState_none};
    ledger->state = state_replace(directory, &ledger->damaged, error);
    if (ledger->state == NULL || !start_afresh(ledger, store, error))
        return false;
    digest_store(&ledger->digest, store);
    return true;
}

void ledger_forget_damage(struct ledger *ledger)
{
    state_begin(ledger->state);
    state_write_fact(ledger->state, FACT_DAMAGED, NULL, 0);
    if (state_commit(ledger->state, NULL))
        g_clear_pointer(&ledger->damaged, g_free);
}

void ledger_close(struct ledger *ledger)
{
    g_clear_pointer(&ledger->state, state_close);
    g_clear_pointer(&ledger->damaged, g_free);
}

GBytes *ledger_numbering(struct ledger *ledger)
{
    return state_fact(ledger->state, FACT_NUMBERING);
}

struct standing ledger_next(const struct ledger *ledger)
{
    return (struct standing){.stamp.serial = (ledger->standing.stamp.serial + 1) & INT32_MAX,
                             .countdown = ledger->standing.countdown};
}

static void extend_checkpoint(struct ledger *ledger, const GPtrArray *changes)
{
    if (ledger->has_checkpoint && !countdown_is_running(&ledger->standing.countdown))
        state_clear_undo(ledger->state);
    ledger->has_checkpoint = true;
    for (size_t i = 0; i < changes->len; i++) {
        const struct change *change = changes->pdata[i];
        /* A revert keeps a new key, which a CA may have certified by then. */
        if (change->table != &palisadeKeyTable || change->before)
            state_write_undo(ledger->state, change->before, change->after);
    }
}

bool ledger_record(struct ledger *ledger, const struct transaction *transaction, bool undone,
                   const struct standing *standing, GBytes *numbering, GError **error)
{
    const GPtrArray *changes = transaction_changes(transaction);
    struct digest digest = ledger->digest;
    state_begin(ledger->state);
    for (size_t i = 0; i < changes->len; i++) {
        const struct change *change = changes->pdata[i];
        state_write_row(ledger->state, undone ? change->after : change->before,
                        undone ? change->before : change->after);
        digest_toggle(&digest, change->before);
        digest_toggle(&digest, change->after);
    }
    const struct countdown *countdown = &standing->countdown;
    if (countdown_is_running(countdown) && !undone)
        extend_checkpoint(ledger, changes);
    if (memcmp(countdown, &ledger->standing.countdown, sizeof *countdown) != 0)
        state_write_fact(ledger->state, FACT_COUNTDOWN, countdown, sizeof *countdown);
    state_write_fact(ledger->state, FACT_STAMP, &standing->stamp, sizeof standing->stamp);
    if (numbering)
        state_write_fact(ledger->state, FACT_NUMBERING, g_bytes_get_data(numbering, NULL),
                         g_bytes_get_size(numbering));
    if (!state_commit(ledger->state, error))
        return false;
    ledger->digest = digest;
    ledger->standing = *standing;
    return true;
}

bool ledger_recall(struct ledger *ledger, struct store *store, struct transaction *transaction,
                   GError **error)
{
    return state_read_undo(ledger->state, store, transaction, error);
}

void ledger_tidy(struct ledger *ledger)
{
    if (!ledger->has_checkpoint || countdown_is_running(&ledger->standing.countdown))
        return;
    state_begin(ledger->state);
    state_clear_undo(ledger->state);
    ledger->has_checkpoint = !state_commit(ledger->state, NULL);
}
