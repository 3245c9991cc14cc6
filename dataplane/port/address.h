/* Network addresses, and their "host:port" text. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "dataplane/base/error.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

socklen_t address_size(const union address *address);
bool address_equal(const union address *left, const union address *right);

/* Checks the form alone: "host:port", with an IPv6 address in brackets. */
bool address_check(const char *text, struct error *error);

/* Never blocks. False unless the host is written as a number, of any family. */
bool address_parse(const char *text, union address *address);

/* May block on the name service. With `family` AF_UNSPEC, IPv4 is preferred. */
bool address_resolve(const char *text, int family, union address *address, struct error *error);
