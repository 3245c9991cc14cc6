/* A status report in Prometheus's text format. */
#pragma once

#include <jansson.h>

/* For g_free. */
char *metrics_render(const json_t *status);
