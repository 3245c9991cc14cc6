/* The settings for logs, figures, the web server and alerts. Spans are in the units of clock_now.
 */
#pragma once

#include <glib.h>

#include "dataplane/base/error.h"
#include "dataplane/base/log.h"

struct monitoring_config {
    enum log_level log_level;
    bool logs_json;
    uint64_t heartbeat; /* This and the next are 0 for none. */
    uint64_t interval;
    uint64_t retention;
};

enum {
    LEAST_TOKEN_LENGTH = 16
};

/* The token, like the webhook and the mail server below, is a secret's form. */
struct http_config {
    char *host; /* NULL for no server. */
    char *port;
    char *token; /* These three may be NULL. */
    char *certificate;
    char *key;
    struct error token_problem; /* Why the token cannot be had on this machine, if so. */
};

/* An amount, or else a share of some limit. With neither, it is off. */
struct threshold {
    uint64_t amount;
    unsigned percent;
};

/* In minutes of the week, from Monday at midnight in UTC. */
struct window {
    int start;
    int length;
};

struct alerts_config {
    struct threshold latency;
    struct threshold queue_depth;
    struct threshold retained_wal;
    struct threshold exceptions;
    struct threshold errors;
    bool silent_node;
    bool stopped_table;
    uint64_t hold;   /* For which a condition must last, to fire or to clear. */
    GArray *windows; /* This and the rest may be NULL. */
    char *command;
    char *webhook;
    char *smtp;
    char **recipients;
    char *sender;
    struct error webhook_problem; /* As for a token. */
    struct error smtp_problem;
};

extern const struct monitoring_config usual_monitoring;
extern const struct alerts_config usual_alerts;

void http_config_clear(struct http_config *http);
void alerts_config_clear(struct alerts_config *alerts);

/* `time` is as from clock_wall. */
bool alerts_are_in_maintenance(const struct alerts_config *alerts, int64_t time);

/* For a name or an address, with no brackets. */
bool host_is_loopback(const char *host);
