/* Counts of what took place in a run, by name. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct tally;

struct tally *tally_new(void);
void tally_free(struct tally *tally);

/* Names are copied. */
void tally_add(struct tally *tally, const char *name, size_t count);
size_t tally_count(const struct tally *tally, const char *name);

/* A run is not complete without this. */
void tally_require(struct tally *tally, const char *name);

/* Something required that has not taken place, or NULL. */
const char *tally_missing(const struct tally *tally);

/* A line for each on standard output, as `tally COUNT NAME`. tests/differential adds them up. */
void tally_print(const struct tally *tally);
