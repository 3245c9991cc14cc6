/* Files for what may outgrow memory. They have no name, so nothing is left of them after a kill. */
#pragma once

#include <stdio.h>

#include "store/state/state.h"

/* In the data_dir. For fclose. */
FILE *state_open_scratch(const struct state *state, struct error *error);

/* For a read or a write that has failed. Always returns false. */
bool state_fail_scratch(const struct state *state, struct error *error);
