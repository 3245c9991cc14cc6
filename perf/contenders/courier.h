/* A message broker, as the benchmark of application queues drives it. Each call aborts on failure.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    COURIER_MESSAGE_SIZE = 2048,
    COURIER_WINDOW_LIMIT = 1000
};

/* Each message begins with its u64 number, from 0. Those of a window are in flight together. */
struct haul {
    uint64_t count;
    unsigned window;
};

struct courier {
    const char *name;
    pid_t (*start)(void);
    /* Each makes a connection of its own, and returns once the broker has confirmed all. */
    void (*produce)(struct haul haul);
    void (*consume)(struct haul haul);
    void (*stop)(void);
};

extern const struct courier tailrace_courier, rabbitmq_courier;

/* Whether Debian's server is installed. */
bool rabbitmq_is_installed(void);

void courier_fill(uint8_t *body, uint64_t number);

/* Aborts unless it is that message, whole. */
void courier_check(const void *body, size_t size, uint64_t number);
