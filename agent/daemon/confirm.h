/* The confirm timer: what a SET may ask of it, and the return to the checkpoint when it expires. */
#pragma once

#include "daemon/agent.h"

/* What one SET asks. A position is 0 if the SET does not name the object, or gives it its idle
 * value. */
struct confirm_request {
    uint32_t seconds;
    size_t seconds_position;
    int64_t verdict; /* as palisadeConfirm */
    size_t verdict_position;
};

/* `changes_rows` tells whether the SET asks for more than this. */
bool confirm_check(const struct agent *agent, const struct confirm_request *request,
                   bool changes_rows, struct fault *fault);

/* Whether the SET returns to the checkpoint. */
bool confirm_reverts(const struct agent *agent, const struct confirm_request *request);

/* The countdown once the SET has taken effect. */
struct countdown confirm_outcome(const struct agent *agent, const struct confirm_request *request);

/* If the time is up, returns the store to the checkpoint, and gives true. The caller enforces the
 * rows, and then calls confirm_record_expiry(). */
bool confirm_expire(struct agent *agent);

/* Until the disk has taken the expiry, this is to be called again, and SETs are refused. */
void confirm_record_expiry(struct agent *agent);

/* All of the above, for a running agent. */
void confirm_keep_time(struct agent *agent);
