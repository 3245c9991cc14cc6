/* A sink that writes lines to a descriptor that it does not own, such as the standard output. */
#pragma once

#include "apply/sink/sink.h"
#include "dataplane/runtime/halt.h"

/* The halt is borrowed. */
struct sink *output_sink_open(int descriptor, const struct halt *halt);
