#include "tests/simulation/mirrors/fiber.h"

#include <glib.h>
#include <ucontext.h>

enum {
    STACK_SIZE = 1 << 20
};

struct fiber {
    ucontext_t own;
    ucontext_t caller;
    void (*body)(void *argument);
    void *argument;
    void *stack;
    bool is_over;
};

/* makecontext passes no pointer. */
static struct fiber *resumed;

static void enter(void)
{
    struct fiber *fiber = resumed;
    fiber->body(fiber->argument);
    fiber->is_over = true;
}

static void prepare(struct fiber *fiber)
{
    getcontext(&fiber->own);
    fiber->own.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = STACK_SIZE};
    fiber->own.uc_link = &fiber->caller;
    makecontext(&fiber->own, enter, 0);
}

struct fiber *fiber_new(void (*body)(void *argument), void *argument)
{
    struct fiber *fiber = g_new0(struct fiber, 1);
    fiber->body = body;
    fiber->argument = argument;
    fiber->stack = g_malloc(STACK_SIZE);
    prepare(fiber);
    return fiber;
}

bool fiber_resume(struct fiber *fiber)
{
    resumed = fiber;
    if (!fiber->is_over)
        swapcontext(&fiber->caller, &fiber->own);
    return !fiber->is_over;
}

void fiber_yield(struct fiber *fiber)
{
    swapcontext(&fiber->own, &fiber->caller);
}

void fiber_finish(struct fiber *fiber)
{
    while (fiber_resume(fiber))
        continue;
    g_free(fiber->stack);
    g_free(fiber);
}
