/* Which of the source's logs a node reads. Set-up decides it, and the data_dir keeps it. */
#pragma once

enum log_source {
    LOG_SOURCE_AUTO, /* Not chosen yet. */
    LOG_SOURCE_FILES,
    LOG_SOURCE_STREAM,
    LOG_SOURCE_PGOUTPUT,
};

struct log_plan {
    enum log_source source;
    char slot[64]; /* Physical, except for pgoutput. */
};
