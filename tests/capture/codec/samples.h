/* Values for comparing codecs with the server. Each list ends with an empty sample. */
#pragma once

#include <stdbool.h>

/* A type, its edge values as the rows of a VALUES list, and an expression for a random value. */
struct sample {
    const char *type;
    const char *edges;
    const char *random;
    bool loose; /* Half of a value may be a value too. */
};

/* The SQL that the samples need. */
extern const char sample_definitions[], pgvector_definitions[];

extern const struct sample scalar_samples[], container_samples[], extension_samples[],
    samples_since_17[], pgvector_samples[];
