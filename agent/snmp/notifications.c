#include "snmp/requests.h"

#include "snmp/notifications.h"

static const oid snmp_trap_oid[] = {1, 3, 6, 1, 6, 3, 1, 1, 4, 1, 0};

static void send_one(const struct notification *notification)
{
    const struct notification_type *type = notification->type;
    oid ids[MAX_OID_LEN];
    for (size_t i = 0; i < type->oid_length; i++)
        ids[i] = type->oid[i];
    netsnmp_variable_list *bindings = NULL;
    snmp_varlist_add_variable(&bindings, snmp_trap_oid, OID_LENGTH(snmp_trap_oid), ASN_OBJECT_ID,
                              ids, type->oid_length * sizeof *ids);

    struct found found;
    row_key(notification->row, &found.key);
    for (size_t i = 0; i < type->object_count; i++) {
        found.column = type->objects[i];
        found.value = row_value(notification->row, found.column);
        requests_bind(snmp_varlist_add_variable(&bindings, NULL, 0, ASN_NULL, NULL, 0), &found);
    }
    send_v2trap(bindings);
    snmp_free_varbind(bindings);
}

void notifications_send(GAsyncQueue *waiting)
{
    for (void *each = NULL; (each = g_async_queue_try_pop(waiting)); notification_free(each))
        send_one(each);
}
