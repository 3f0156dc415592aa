/* The shape of the descriptors that mibs/ generates into "mib.h" and mib.c.
 *
 * Each table, column and notification is a constant that bears its MIB name, and each enumerated
 * value is a constant such as spdCompFiltLogicType_and. The columns of an AUGMENTS entry belong to
 * the table that it augments. Scalars are the columns of one more table, mib_scalars, whose only
 * row has the instance 0. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum syntax {
    SYNTAX_INTEGER,
    SYNTAX_UNSIGNED,
    SYNTAX_TIMETICKS,
    SYNTAX_COUNTER32,
    SYNTAX_COUNTER64,
    SYNTAX_OCTETS, /* BITS too */
    SYNTAX_TEXT,   /* SnmpAdminString: octets that must be UTF-8 */
    SYNTAX_OID,
};

enum access {
    ACCESS_NONE, /* an index, or an object that only notifications carry */
    ACCESS_READ,
    ACCESS_WRITE,
};

/* A number, or `size` bytes. An OID is bytes too: an array of uint32_t. */
struct value {
    bool present;
    int64_t number;
    const void *data;
    size_t size;
};

struct bounds {
    int64_t min, max;
};

struct column {
    const char *name;
    const struct table *table;
    const uint32_t *oid; /* without an instance */
    size_t oid_length;
    size_t slot; /* position in table->columns */
    enum syntax syntax;
    enum access access;
    const struct bounds *bounds; /* the numbers allowed, or the sizes; at least one but for OIDs */
    size_t bound_count;
    struct value initial; /* DEFVAL */
};

struct table {
    const char *name;
    size_t id;                           /* position in mib_tables */
    const struct column *const *columns; /* all of them, those that are only an index too */
    size_t column_count;
    const struct column *const *index; /* may include columns of other tables */
    size_t index_count;
    const struct column *status;  /* the RowStatus column, or NULL */
    const struct column *storage; /* the StorageType column, or NULL */
    const struct column *changed; /* the ...LastChanged column, or NULL */
};

struct notification_type {
    const uint32_t *oid;
    size_t oid_length;
    const struct column *const *objects;
    size_t object_count;
};

static inline bool column_holds_bytes(const struct column *column)
{
    return column->syntax == SYNTAX_OCTETS || column->syntax == SYNTAX_TEXT ||
           column->syntax == SYNTAX_OID;
}

/* "mib.h" also declares:
 *
 *   enum { MIB_TABLE_COUNT = ..., MIB_COLUMN_COUNT = ... };
 *   extern const struct table *const mib_tables[MIB_TABLE_COUNT];
 *   extern const struct column *const mib_columns[MIB_COLUMN_COUNT];    in OID order
 */
