#include "ctl/socket/caller.h"

#include <grp.h>
#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dataplane/base/log.h"

enum {
    ENTRY_SIZE = 1 << 20, /* A group's has all of its members. */
};

struct credentials {
    uid_t user;
    GArray *groups; /* Of gid_t. */
};

static bool read_credentials(int connection, struct credentials *credentials)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid == (uid_t)-1)
        return false;
    credentials->user = peer.uid;
    size = 0;
    getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    g_array_set_size(credentials->groups, size / (socklen_t)sizeof(gid_t));
    if (getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, credentials->groups->data, &size) != 0)
        g_array_set_size(credentials->groups, 0);
    g_array_append_val(credentials->groups, peer.gid);
    return true;
}

static char *user_name(uid_t user, char *space)
{
    struct passwd entry;
    struct passwd *found = NULL;
    getpwuid_r(user, &entry, space, ENTRY_SIZE, &found);
    return found != NULL ? g_utf8_make_valid(found->pw_name, -1) : g_strdup_printf("%u", user);
}

static bool is_in_group(const struct credentials *credentials, const char *group, char *space)
{
    guint64 number = 0;
    if (!g_ascii_string_to_unsigned(group, 10, 0, UINT32_MAX, &number, NULL)) {
        struct group entry;
        struct group *found = NULL;
        getgrnam_r(group, &entry, space, ENTRY_SIZE, &found);
        if (found == NULL)
            return false;
        number = found->gr_gid;
    }
    for (unsigned index = 0; index < credentials->groups->len; index++) {
        if (g_array_index(credentials->groups, gid_t, index) == number)
            return true;
    }
    return false;
}

static bool is_meant(const struct access_config *access, const struct credentials *credentials,
                     const char *name, char *space)
{
    g_autofree char *number = g_strdup_printf("%u", credentials->user);
    bool is_named = g_strv_contains((const char *const *)access->users, name) ||
                    g_strv_contains((const char *const *)access->users, number);
    for (char **group = access->groups; !is_named && *group != NULL; group++)
        is_named = is_in_group(credentials, *group, space);
    return is_named;
}

static void extend(char ***patterns, char **more)
{
    g_autoptr(GStrvBuilder) all = g_strv_builder_new();
    if (*patterns != NULL)
        g_strv_builder_addv(all, (const char **)*patterns);
    g_strv_builder_addv(all, (const char **)more);
    g_strfreev(*patterns);
    *patterns = g_strv_builder_end(all);
}

static void grant(struct caller *caller, const struct grants *grants)
{
    caller->is_named = true;
    extend(&caller->grants.commands, grants->commands);
    extend(&caller->grants.puts, grants->puts);
    extend(&caller->grants.gets, grants->gets);
}

static void grant_all(struct caller *caller)
{
    char *all[] = {"*", NULL};
    grant(caller, &(struct grants){all, all, all});
}

/* No user has such a name, so none shares its bookmarks. */
struct caller caller_of_node(void)
{
    struct caller caller = {.user = g_strdup("(tailrace)")};
    grant_all(&caller);
    return caller;
}

struct caller caller_identify(const struct config *config, int connection)
{
    g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(gid_t));
    struct credentials credentials = {.groups = groups};
    if (!read_credentials(connection, &credentials))
        return (struct caller){.user = g_strdup("(unknown)")};
    g_autofree char *space = g_malloc(ENTRY_SIZE);
    struct caller caller = {.user = user_name(credentials.user, space)};
    if (credentials.user == 0 || credentials.user == geteuid()) {
        grant_all(&caller);
        return caller;
    }
    for (unsigned index = 0; index < config->access->len; index++) {
        const struct access_config *access = config->access->pdata[index];
        if (is_meant(access, &credentials, caller.user, space))
            grant(&caller, &access->grants);
    }
    return caller;
}

bool caller_check_named(const struct caller *caller, const char *node, struct error *error)
{
    if (caller->is_named)
        return true;
    fail(
        error, ERROR_OPERATOR,
        "user %s may not use node %s; name that user, or a group of theirs, in an [access] section",
        caller->user, node);
    log_refusal(node, error->text);
    return false;
}

const char *callers_find_unknown(const struct config *config)
{
    g_autofree char *space = g_malloc(ENTRY_SIZE);
    for (unsigned index = 0; index < config->access->len; index++) {
        const struct access_config *access = config->access->pdata[index];
        for (char **name = access->users; *name != NULL; name++) {
            struct passwd *found = NULL;
            getpwnam_r(*name, &(struct passwd){0}, space, ENTRY_SIZE, &found);
            if (found == NULL && !g_ascii_isdigit(**name))
                return *name;
        }
        for (char **name = access->groups; *name != NULL; name++) {
            struct group *found = NULL;
            getgrnam_r(*name, &(struct group){0}, space, ENTRY_SIZE, &found);
            if (found == NULL && !g_ascii_isdigit(**name))
                return *name;
        }
    }
    return NULL;
}

void caller_clear(struct caller *caller)
{
    g_free(caller->user);
    grants_clear(&caller->grants);
}
