#include "ctl/ha/standby.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "dataplane/base/clock.h"
#include "store/state/state.h"

/* For a process that should come first, and may be frozen or gone. */
#define TURN_PATIENCE (3 * SECOND)

struct standby {
    char *data_dir;
    int seat;
    uint64_t free_since; /* 0 while the data_dir is locked. */
};

/* By name, each time, since somebody may have deleted the file and its holder made it again. */
static int open_file(const char *data_dir, const char *name, int flags)
{
    g_autofree char *path = g_build_filename(data_dir, name, NULL);
    return open(path, flags | O_CLOEXEC, 0600);
}

static bool is_locked(const char *data_dir, const char *name)
{
    int descriptor = open_file(data_dir, name, O_RDONLY);
    if (descriptor < 0)
        return false;
    bool is_held = flock(descriptor, LOCK_SH | LOCK_NB) != 0;
    close(descriptor);
    return is_held;
}

static bool exists(const char *data_dir, const char *name)
{
    g_autofree char *path = g_build_filename(data_dir, name, NULL);
    return access(path, F_OK) == 0;
}

struct standby *standby_open(const char *data_dir, struct error *error)
{
    int seat = exists(data_dir, STATE_LOCK_FILE)
                   ? open_file(data_dir, STANDBY_FILE, O_RDWR | O_CREAT)
                   : -1;
    if (seat < 0) {
        fail(error, ERROR_OPERATOR, "cannot stand by on the data_dir %s: %s; %s", data_dir,
             strerror(errno),
             errno == ENOENT
                 ? "mount its disk, or set the node up there, or start it without --standby first"
                 : "run as its owner");
        return NULL;
    }
    return g_memdup2(&(struct standby){g_strdup(data_dir), seat, 0}, sizeof(struct standby));
}

void standby_close(void *standby)
{
    struct standby *self = standby;
    close(self->seat);
    g_free(self->data_dir);
    g_free(self);
}

/* A lock file that is gone proves nothing: the disk may be away, or the holder about to mend it. */
bool standby_may_take_over(struct standby *standby, uint64_t now)
{
    bool is_next = flock(standby->seat, LOCK_EX | LOCK_NB) == 0;
    if (standby_is_locked_out(standby->data_dir) || !exists(standby->data_dir, STATE_LOCK_FILE)) {
        standby->free_since = 0;
        return false;
    }
    standby->free_since = standby->free_since != 0 ? standby->free_since : now;
    return (is_next && !exists(standby->data_dir, STANDBY_RETURN_FILE)) ||
           now >= standby->free_since + TURN_PATIENCE;
}

bool standby_is_waiting(const char *data_dir)
{
    return is_locked(data_dir, STANDBY_FILE);
}

bool standby_is_locked_out(const char *data_dir)
{
    return is_locked(data_dir, STATE_LOCK_FILE);
}

/* Without the file, a standby takes over, which is as good. */
void standby_announce_return(const char *data_dir)
{
    int descriptor = open_file(data_dir, STANDBY_RETURN_FILE, O_WRONLY | O_CREAT);
    if (descriptor >= 0)
        close(descriptor);
}

void standby_note_return(const char *data_dir)
{
    g_autofree char *path = g_build_filename(data_dir, STANDBY_RETURN_FILE, NULL);
    unlink(path);
}
