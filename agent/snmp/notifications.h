/* Hands notifications to snmpd, which sends them to the sinks in its snmpd.conf. */
#pragma once

#include "daemon/notifier.h"

/* Sends all that wait. Only for Net-SNMP's thread, which needs no lock for this. */
void notifications_send(GAsyncQueue *waiting);
