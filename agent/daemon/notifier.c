#include "daemon/notifier.h"

#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

void notification_free(void *notification)
{
    g_free(((struct notification *)notification)->row);
    g_free(notification);
}

void notifier_init(struct notifier *notifier)
{
    *notifier = (struct notifier){.waiting = g_async_queue_new_full(notification_free),
                                  .event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
}

void notifier_clear(struct notifier *notifier)
{
    g_async_queue_unref(notifier->waiting);
    close(notifier->event);
}

bool notifier_has_room(struct notifier *notifier, enum topic topic)
{
    gint64 second = g_get_monotonic_time() / G_USEC_PER_SEC;
    if (second != notifier->second)
        memset(notifier->posted, 0, sizeof notifier->posted);
    notifier->second = second;
    return notifier->posted[topic] < NOTIFICATIONS_PER_SECOND &&
           g_async_queue_length(notifier->waiting) < NOTIFICATIONS_WAITING;
}

void notifier_post(struct notifier *notifier, enum topic topic,
                   const struct notification_type *type, const struct key *key,
                   const struct value *values)
{
    const struct table *table = type->objects[0]->table;
    g_autofree struct value *columns = g_new0(struct value, table->column_count);
    for (size_t i = 0; i < type->object_count; i++)
        columns[type->objects[i]->slot] = values[i];

    struct notification *notification = g_new(struct notification, 1);
    *notification = (struct notification){type, row_new(table, key, columns)};
    notifier->posted[topic]++;
    g_async_queue_push(notifier->waiting, notification);
    eventfd_write(notifier->event, 1);
}
