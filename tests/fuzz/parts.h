/* An input is a list of parts, such as messages or records. Each ends with a separator and has no
 * length, so that a mutation can resize one part without spoiling the rest. */
#pragma once

#include "dataplane/base/bytes.h"

#define PART_SEPARATOR "\xF5|\xFA\n"

enum {
    PART_SEPARATOR_SIZE = sizeof PART_SEPARATOR - 1
};

static inline void end_part(struct buffer *input)
{
    put_bytes(input, PART_SEPARATOR, PART_SEPARATOR_SIZE);
}

/* Borrowed. Empty once nothing is left. */
static inline struct slice read_part(struct reader *input)
{
    const uint8_t *end = input->left > 0
                             ? memmem(input->at, input->left, PART_SEPARATOR, PART_SEPARATOR_SIZE)
                             : NULL;
    struct slice part = read_slice(input, end != NULL ? (size_t)(end - input->at) : input->left);
    read_slice(input, end != NULL ? PART_SEPARATOR_SIZE : 0);
    return part;
}
