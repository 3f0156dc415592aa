/* The state file: an SQLite database of the rows that outlive the agent, of a few facts, and of an
 * undo log. */
#pragma once

#include "store/transaction.h"

struct state;

/* The errors which mean that there is a stored policy, and that nobody is reading it. */
#define STATE_ERROR g_quark_from_static_string("palisade-state")
enum state_error { STATE_DAMAGED, STATE_UNUSABLE };

/* Creates what is missing. Fails if another agent has the directory, if a newer one wrote it, or if
 * the file is not just as its latest commit left it. */
struct state *state_open(const char *directory, GError **error);
void state_close(struct state *state);

/* Renames a damaged file to *kept, and opens an empty one. Until its first commit, state_open()
 * would find that damaged too. */
struct state *state_replace(const char *directory, char **kept, GError **error);

/* Each commit seals the file. This does so now if that is still owed, and if the disk lets it. */
void state_seal(struct state *state);

bool state_load(struct state *state, struct store *store, GError **error);

/* NULL if the fact was never written. */
GBytes *state_fact(struct state *state, const char *name);

/* Writes between these two reach the disk together or not at all. A write that fails makes the
 * commit fail. */
void state_begin(struct state *state);
bool state_commit(struct state *state, GError **error);

void state_write_row(struct state *state, const struct row *before, const struct row *after);
void state_write_fact(struct state *state, const char *name, const void *data, size_t size);

/* The undo log keeps what each place held before its first change since the log was cleared. */
void state_write_undo(struct state *state, const struct row *before, const struct row *after);
void state_clear_undo(struct state *state);

/* Adds to the transaction what puts those rows back. */
bool state_read_undo(struct state *state, struct store *store, struct transaction *transaction,
                     GError **error);
