/* The target's process: the real receiver and apply, and a model of the subscriber that owns them.
 */
#pragma once

#include "tests/simulation/program/machine.h"

extern const struct duties west_duties;
