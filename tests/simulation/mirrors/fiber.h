/* A stack of its own for code that blocks, so that the rest of the world goes on meanwhile, in the
 * same thread and in the same order at each run. */
#pragma once

#include <stdbool.h>

struct fiber;

struct fiber *fiber_new(void (*body)(void *argument), void *argument);

/* Runs it until it yields. Returns false once its body has returned. */
bool fiber_resume(struct fiber *fiber);

/* From inside it. */
void fiber_yield(struct fiber *fiber);

/* Resumes it until its body has returned, and frees it. */
void fiber_finish(struct fiber *fiber);
