#include "dataplane/port/address.h"

#include <glib.h>
#include <netdb.h>
#include <stdint.h>
#include <string.h>

socklen_t address_size(const union address *address)
{
    return address->any.sa_family == AF_INET6 ? sizeof address->v6 : sizeof address->v4;
}

bool address_equal(const union address *left, const union address *right)
{
    if (left->any.sa_family != right->any.sa_family)
        return false;
    if (left->any.sa_family == AF_INET6)
        return left->v6.sin6_port == right->v6.sin6_port &&
               IN6_ARE_ADDR_EQUAL(&left->v6.sin6_addr, &right->v6.sin6_addr);
    return left->v4.sin_port == right->v4.sin_port &&
           left->v4.sin_addr.s_addr == right->v4.sin_addr.s_addr;
}

bool address_is_any(const union address *address)
{
    return address->any.sa_family == AF_INET6 ? IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr)
                                              : address->v4.sin_addr.s_addr == INADDR_ANY;
}

bool address_is_loopback(const union address *address)
{
    return address->any.sa_family == AF_INET6
               ? IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr)
               : ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

uint16_t address_port(const union address *address)
{
    return ntohs(address->any.sa_family == AF_INET6 ? address->v6.sin6_port : address->v4.sin_port);
}

void address_unmap(union address *address)
{
    if (address->any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
        *address = (union address){.v4 = {.sin_family = AF_INET,
                                          .sin_port = address->v6.sin6_port,
                                          .sin_addr = {address->v6.sin6_addr.s6_addr32[3]}}};
}

char *address_text(const union address *address)
{
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";
    getnameinfo(&address->any, address_size(address), host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return g_strdup_printf(address->any.sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

/* Returns the host, for the caller to free, or NULL if the text is malformed. */
static char *host_of(const char *text)
{
    const char *colon = strrchr(text, ':');
    if (colon == NULL || !g_ascii_string_to_unsigned(colon + 1, 10, 1, UINT16_MAX, NULL, NULL))
        return NULL;
    size_t length = (size_t)(colon - text);
    if (length > 2 && text[0] == '[' && colon[-1] == ']')
        return g_strndup(text + 1, length - 2);
    return length > 0 && strcspn(text, ":[] \t") == length ? g_strndup(text, length) : NULL;
}

bool address_check(const char *text, struct error *error)
{
    g_autofree char *host = host_of(text);
    return host != NULL ||
           fail(error, ERROR_USAGE,
                "\"%s\" is not an address; write a host and a port from 1 to 65535, as in "
                "192.0.2.1:7400, db1.example.com:7400 or [2001:db8::1]:7400",
                text);
}

static void add_answers(struct address_list *list, const struct addrinfo *answer, int family)
{
    for (; answer != NULL && list->count < ADDRESS_LIST_LIMIT; answer = answer->ai_next) {
        if (answer->ai_family == family)
            memcpy(&list->items[list->count++], answer->ai_addr, answer->ai_addrlen);
    }
}

/* Returns a code of getaddrinfo. */
static int look_up(const char *text, int family, int flags, struct address_list *list)
{
    g_autofree char *host = host_of(text);
    if (host == NULL)
        return EAI_NONAME;
    struct addrinfo hints = {
        .ai_family = family, .ai_socktype = SOCK_DGRAM, .ai_flags = flags | AI_NUMERICSERV};
    struct addrinfo *answers = NULL;
    int code = getaddrinfo(host, strrchr(text, ':') + 1, &hints, &answers);
    if (code != 0)
        return code;
    memset(list, 0, sizeof *list);
    add_answers(list, answers, AF_INET);
    add_answers(list, answers, AF_INET6);
    freeaddrinfo(answers);
    return 0;
}

bool address_parse(const char *text, union address *address)
{
    struct address_list list = {0};
    bool is_number = look_up(text, AF_UNSPEC, AI_NUMERICHOST, &list) == 0;
    *address = list.items[0];
    return is_number;
}

bool address_check_family(const char *text, int family, struct error *error)
{
    union address address = {0};
    if (!address_check(text, error))
        return false;
    return family == AF_UNSPEC || !address_parse(text, &address) ||
           address.any.sa_family == family ||
           fail(error, ERROR_USAGE,
                "%s and this node's own address are of different IP versions; give all nodes IPv4 "
                "addresses, or all IPv6, or give this node both with `listen = [::]`",
                text);
}

bool address_resolve_all(const char *text, int family, struct address_list *list,
                         struct error *error)
{
    if (!address_check(text, error))
        return false;
    int code = look_up(text, family, 0, list);
    const char *kind = family == AF_INET ? "IPv4" : family == AF_INET6 ? "IPv6" : "IP";
    return code == 0 || fail(error, ERROR_UNAVAILABLE,
                             "cannot resolve %s to an %s address: %s; check the name in `address`, "
                             "and this machine's name service",
                             text, kind, gai_strerror(code));
}

bool address_resolve(const char *text, int family, union address *address, struct error *error)
{
    struct address_list list = {0};
    bool is_found = address_resolve_all(text, family, &list, error);
    *address = list.items[0];
    return is_found;
}
