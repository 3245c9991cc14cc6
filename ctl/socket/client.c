#include <errno.h>
#include <unistd.h>

#include "ctl/socket/lines.h"
#include "ctl/socket/socket.h"
#include "dataplane/client/unix_socket.h"

enum {
    ANSWER_LIMIT = 256 << 20
};

json_t *socket_request(const char *data_dir, const char *line, uint64_t deadline,
                       struct error *error)
{
    int descriptor = socket_at(data_dir, COMMAND_SOCKET_FILE, connect);
    if (descriptor < 0) {
        if (errno == EACCES)
            fail(error, ERROR_OPERATOR,
                 "no permission to reach %s/" COMMAND_SOCKET_FILE
                 "; run this as the user that runs the node, or name yours in an [access] section",
                 data_dir);
        else
            fail(error, ERROR_UNAVAILABLE, "nothing listens on %s/" COMMAND_SOCKET_FILE, data_dir);
        return NULL;
    }
    struct lines lines = lines_open(descriptor, NULL);
    lines_write(&lines, line, deadline); /* A node that refuses a client says why, and hangs up. */
    g_autofree char *text = lines_read(&lines, ANSWER_LIMIT, deadline);
    lines_close(&lines);
    json_t *answer = text != NULL ? json_loads(text, 0, NULL) : NULL;
    if (answer == NULL)
        fail(error, ERROR_UNAVAILABLE, "the node at %s/" COMMAND_SOCKET_FILE " gave no answer",
             data_dir);
    return answer;
}

bool socket_is_served(const char *data_dir)
{
    int descriptor = socket_at(data_dir, COMMAND_SOCKET_FILE, connect);
    if (descriptor >= 0)
        close(descriptor);
    return descriptor >= 0;
}

const char *socket_find_way(const struct config *config, const char *node)
{
    const char *found = NULL;
    for (unsigned index = 0; index < config->nodes->len; index++) {
        const struct node_config *each = config->nodes->pdata[index];
        if ((found == NULL || strcmp(each->name, node) == 0) && socket_is_served(each->data_dir))
            found = each->data_dir;
    }
    return found;
}

char *mirror_socket_folder(const char *data_dir)
{
    return g_build_filename(data_dir, MIRROR_SOCKET_FOLDER, NULL);
}

bool mirror_is_running(const char *data_dir)
{
    g_autofree char *folder = mirror_socket_folder(data_dir);
    return socket_is_served(folder);
}
