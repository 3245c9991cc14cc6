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

/* Whether its host stands for all of a machine's. */
bool address_is_any(const union address *address);

bool address_is_loopback(const union address *address);
uint16_t address_port(const union address *address);

/* An IPv6 socket shows an IPv4 peer in a form of its own. This makes it plain. */
void address_unmap(union address *address);

/* As numbers, for g_free. */
char *address_text(const union address *address);

/* Checks the form alone: "host:port", with an IPv6 address in brackets. */
bool address_check(const char *text, struct error *error);

/* Never blocks. False unless the host is written as a number, of any family. */
bool address_parse(const char *text, union address *address);

/* As address_check, and a number must be of that family, unless it is AF_UNSPEC. */
bool address_check_family(const char *text, int family, struct error *error);

enum {
    ADDRESS_LIST_LIMIT = 8
};

struct address_list {
    unsigned count;
    union address items[ADDRESS_LIST_LIMIT];
};

/* May block on the name service. With `family` AF_UNSPEC, IPv4 comes first. */
bool address_resolve_all(const char *text, int family, struct address_list *list,
                         struct error *error);

/* The first of those. */
bool address_resolve(const char *text, int family, union address *address, struct error *error);
