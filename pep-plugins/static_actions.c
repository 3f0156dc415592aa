/* spdStaticActions: accept and drop, each with or without logging. */
#include "mib.h"
#include "plugin.h"

const struct plugin accept_plugin = {.scalar = &spdAcceptAction,
                                     .constant = &(const struct action){.verdict = VERDICT_ACCEPT}};
const struct plugin accept_log_plugin = {
    .scalar = &spdAcceptActionLog,
    .constant = &(const struct action){.verdict = VERDICT_ACCEPT, .log = true}};
const struct plugin drop_plugin = {.scalar = &spdDropAction,
                                   .constant = &(const struct action){.verdict = VERDICT_DROP}};
const struct plugin drop_log_plugin = {
    .scalar = &spdDropActionLog,
    .constant = &(const struct action){.verdict = VERDICT_DROP, .log = true}};
