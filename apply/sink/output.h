/* A sink that writes lines to a descriptor that it does not own, such as the standard output. */
#pragma once

#include "apply/sink/sink.h"
#include "dataplane/runtime/halt.h"
#include "dataplane/runtime/health.h"

/* The halt is borrowed, and so is the health, which shows a long wait for the reader. */
struct sink *output_sink_open(int descriptor, const struct halt *halt, struct health *health);
