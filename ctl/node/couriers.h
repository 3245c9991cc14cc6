/* Couriers: the threads that run errands for other nodes, whose requests must not block. */
#pragma once

#include <jansson.h>

/* May block. Returns the outcome, as a new reference. */
typedef json_t *(*errand_runner)(void *context, const json_t *request);

struct couriers;

struct couriers *couriers_new(errand_runner run, void *context);

/* As mailbox_ask. One thread. */
json_t *couriers_ask(struct couriers *couriers, const json_t *request);

/* After the halt is raised. NULL is allowed. */
void couriers_free(struct couriers *couriers);
