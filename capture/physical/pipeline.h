/* Reader, decoder and log writer, restored from a checkpoint. The keeper builds it, since that
 * blocks, and the stage runs it. */
#pragma once

#include "capture/capture.h"
#include "capture/physical/checkpoint.h"
#include "capture/physical/intake.h"

struct pipeline {
    struct intake *intake;
    struct mirror *mirror;
    struct decoder *decoder;
    struct log_writer *log;
};

struct pipeline *pipeline_open(const struct capture_options *options,
                               const struct source_facts *facts,
                               const struct checkpoint *checkpoint, struct error *error);

/* NULL is allowed. */
void pipeline_close(struct pipeline *pipeline);
