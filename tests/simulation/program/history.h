/* The source database: the transactions that it has committed, which are the truth. */
#pragma once

#include "dataplane/message/log_writer.h"
#include "tests/simulation/program/tables.h"

void history_open(void);
void history_close(void);

/* Commits a random transaction, or one that changes nothing. */
void history_commit(void);
void history_commit_empty(void);

/* The anchor of its last commit. */
struct anchor history_end(void);

/* Writes the first transaction after the writer's position. False if there is none. */
bool history_write_next(struct log_writer *log);

bool history_has(struct anchor anchor);

/* Goes back to what it was at that position, as a restored backup does. At most once. */
void history_go_back(uint64_t position);

/* Fails the run unless the source had exactly these contents at the position, in this life or the
 * one before, and at least the delay ago. */
void history_check(uint64_t position, uint64_t contents);

/* What it holds now. */
uint64_t history_contents(void);
