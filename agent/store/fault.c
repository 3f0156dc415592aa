#include "store/fault.h"

#include <string.h>

bool refuse_as(struct fault *fault, enum refusal refusal, const struct row *row,
               const struct column *column, const char *format, ...)
{
    *fault = (struct fault){.refusal = refusal, .column = column};
    if (row) {
        fault->table = row_table(row);
        row_key(row, &fault->key);
    }
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(fault->reason, sizeof fault->reason, format, arguments);
    va_end(arguments);
    return false;
}

bool check_address(const struct row *row, const struct column *type, const struct column *column,
                   bool optional, struct fault *fault)
{
    size_t size = row_value(row, column).size;
    if (optional && size == 0)
        return true;

    int64_t family = row_number(row, type);
    if (family != INET_IPV4 && family != INET_IPV6)
        return refuse(fault, row, type, "packets carry only IP addresses. Use ipv4 or ipv6.");
    size_t wanted = family == INET_IPV4 ? 4 : 16;
    if (size != wanted)
        return refuse(fault, row, column, "has %zu octets, but %s calls for %zu. Give it in hex.",
                      size, type->name, wanted);
    return true;
}

char *fault_describe(const struct fault *fault)
{
    if (fault->table == NULL && fault->column == NULL)
        return g_strdup(fault->reason);
    if (fault->table == NULL)
        return g_strdup_printf("%s: %s", fault->column->name, fault->reason);

    g_autofree char *row = key_describe(fault->table, &fault->key);
    const char *instance = row + strlen(fault->table->name);
    const char *object = fault->column ? fault->column->name : fault->table->name;
    return g_strdup_printf("%s%s: %s", object, instance, fault->reason);
}
