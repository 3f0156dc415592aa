/* One conceptual row. Rows are immutable: a change makes a new one. */
#pragma once

#include "base/address.h"
#include "store/schema.h"

#include <glib.h>

enum { KEY_MAX = 128, INDEX_MAX = 8 };

/* An instance identifier, or the start of one. */
struct key {
    size_t length;
    uint32_t ids[KEY_MAX];
};

/* The same, borrowed from a key, a row or an OID. */
struct instance {
    const uint32_t *ids;
    size_t length;
};

/* An index value that is a string, copied out of the key. NUL follows it, and none is in it. */
struct name {
    char text[KEY_MAX];
};

enum row_status {
    ROW_ACTIVE = 1,
    ROW_NOT_IN_SERVICE,
    ROW_NOT_READY,
    ROW_CREATE_AND_GO,
    ROW_CREATE_AND_WAIT,
    ROW_DESTROY,
};

enum { STORAGE_VOLATILE = 2, STORAGE_NON_VOLATILE = 3 };
enum { TRUTH_TRUE = 1, TRUTH_FALSE = 2 };
enum { INET_UNKNOWN = 0, INET_IPV4 = 1, INET_IPV6 = 2 };

struct row;

struct value value_number(int64_t number);
struct value value_truth(bool holds); /* TruthValue */
struct value value_bytes(const void *data, size_t size);
struct value value_text(const char *text);
struct value value_address_type(const struct address *address); /* InetAddressType */
struct value value_address(const struct address *address);
const char *value_as_text(struct value octets); /* of a row; empty if they hold a NUL */
bool value_equal(struct value a, struct value b);
bool value_has_bit(struct value bits, unsigned bit); /* numbered as in BITS */

void key_set(struct key *key, const uint32_t *ids, size_t length);
void key_add_number(struct key *key, uint32_t number);
void key_add_name(struct key *key, const char *name);

int instance_compare(const struct instance *a, const struct instance *b);
bool instance_starts_with(const struct instance *instance, const struct instance *start);

/* Names the rows of `table` that start with these identifiers. */
uint64_t instance_hash(const struct table *table, const uint32_t *ids, size_t length);

/* `values` has one element for each of the table's columns. Free the row with g_free(). */
struct row *row_new(const struct table *table, const struct key *key, const struct value *values);

/* Fills `values` with one element for each column. */
void row_values(const struct row *row, struct value *values);

const struct table *row_table(const struct row *row);
const struct instance *row_instance(const struct row *row);
void row_key(const struct row *row, struct key *key);
bool row_is_active(const struct row *row);
bool row_is_persistent(const struct row *row);

/* Columns. Bytes last as long as the row, and NUL follows them. An absent value reads as zero or
 * as empty. */
struct value row_value(const struct row *row, const struct column *column);
int64_t row_number(const struct row *row, const struct column *column);
bool row_flag(const struct row *row, const struct column *column); /* TruthValue */
const char *row_text(const struct row *row, const struct column *column);
struct address row_address(const struct row *row, const struct column *column);

/* The instance_hash() of each look-up that can find the row: by no part of its index, by the first,
 * and so on. Returns how many there are. */
size_t row_lookups(const struct row *row, uint64_t lookups[INDEX_MAX + 1]);

/* The parts of the index. */
uint32_t key_index_number(const struct table *table, const struct key *key,
                          const struct column *column);
uint32_t row_index_number(const struct row *row, const struct column *column);
struct name row_index_name(const struct row *row, const struct column *column);

/* Whether `key` is a whole instance of `table`, with each part within its bounds. */
bool key_is_valid(const struct table *table, const struct key *key);

/* Whether the column's syntax allows this number or size. */
bool column_allows(const struct column *column, int64_t number_or_size);

/* The row as snmpset would name it: spdGroupContentsTable."in".10 */
char *key_describe(const struct table *table, const struct key *key);
