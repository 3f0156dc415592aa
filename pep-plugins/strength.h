/* No active row holds a weak algorithm unless palisadeWeakAlgorithms is true. */
#pragma once

#include "store/store.h"

/* For a transform, an IKE proposal or an action. Algorithms that are unknown pass. */
bool check_strength(struct store *store, const struct row *row, struct fault *fault);

/* For the row of scalars. */
bool check_weak_opt_in(struct store *store, const struct row *scalars, struct fault *fault);
