#include "store/lmdb/relocation.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/lmdb/copy.h"
#include "store/lmdb/folder.h"

struct relocation {
    struct environment *environment;
    const char *directory;
    const char *spare;
    const char *place; /* Or NULL. */
    const char *format;
    const struct halt *halt;
};

static bool is_same_folder(const char *one, const char *other)
{
    struct stat first;
    struct stat second;
    return stat(one, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool make_place(const struct relocation *move, struct error *error)
{
    g_autofree char *parent = g_path_get_dirname(move->place);
    if (is_same_folder(parent, move->directory))
        return fail(error, ERROR_OPERATOR, "%s is its own folder; choose another", parent);
    if (mkdir(move->place, 0700) != 0 && errno != EEXIST)
        return fail(error, ERROR_OPERATOR,
                    "cannot make %s: %s; choose a folder that the node's user may write to (under "
                    "systemd, one in its ReadWritePaths)",
                    move->place, strerror(errno));
    g_autoptr(GDir) entries = g_dir_open(move->place, 0, NULL);
    return (entries != NULL && g_dir_read_name(entries) == NULL) ||
           fail(error, ERROR_OPERATOR,
                "%s is already there, and not empty; delete it if no other data_dir uses it, or "
                "choose another folder",
                move->place);
}

/* A long link needs a block. On a full disk it gets that of the file `format`, which is the only
 * one that a folder can do without. */
static bool link_spare(const struct relocation *move, struct error *error)
{
    g_autofree char *format = g_build_filename(move->directory, FOLDER_FORMAT_FILE, NULL);
    if (symlink(move->place, move->spare) == 0 ||
        ((errno == ENOSPC || errno == EDQUOT) && truncate(format, 0) == 0 &&
         folder_flush(move->directory) == 0 && symlink(move->place, move->spare) == 0))
        return true;
    fail(error, ERROR_OPERATOR,
         "cannot make the link %s: %s; free a few kilobytes there, or choose a folder with a "
         "shorter path",
         move->spare, strerror(errno));
    rmdir(move->place);
    return false;
}

/* The exchange must be on disk before any commit that only the new file has. */
static bool change_over(const struct relocation *move, struct environment *copy,
                        struct error *error)
{
    if (!copy_finish(move->environment, copy, error) ||
        !copy_follow_format(move->environment, copy, error))
        return false;
    if (environment_is_deleted(copy))
        return fail(error, ERROR_OPERATOR, "its copy in %s was deleted; run the command again",
                    environment_directory(copy));
    if (renameat2(AT_FDCWD, move->spare, AT_FDCWD, move->directory, RENAME_EXCHANGE) != 0)
        return fail(error, ERROR_OPERATOR,
                    "cannot exchange %s for its copy: %s; if that file system has no atomic "
                    "exchange, stop the node, move the folder, and leave a symbolic link to it",
                    move->directory, strerror(errno));
    environment_swap_files(move->environment, copy);
    return folder_flush_parent(move->directory, error);
}

static bool carry(const struct relocation *move, struct error *error)
{
    if (move->place != NULL && !(make_place(move, error) && link_spare(move, error)))
        return false;
    struct environment *copy =
        copy_open(move->place != NULL ? move->place : move->spare, move->format, error);
    bool carried = copy != NULL && copy_catch_up(move->environment, copy,
                                                 (struct copy_interest){move->halt, -1}, error);
    if (carried) {
        environment_hold(move->environment);
        carried = change_over(move, copy, error);
        environment_release(move->environment);
    }
    environment_close(copy);
    return carried;
}

static bool carry_and_tidy(struct relocation move, struct error *error)
{
    g_autofree char *format = copy_read_format(move.directory);
    move.format = format;
    if (!folder_remove_spare(move.directory, error))
        return false;
    if (move.place != NULL ? is_same_folder(move.place, move.directory)
                           : !folder_is_link(move.directory))
        return true;
    if (carry(&move, error))
        return folder_remove_spare(move.directory, error) ||
               fail_within(error, "it is in its new place, but the old one is left");
    struct error later;
    folder_remove_spare(move.directory, &later);
    g_autofree char *left = copy_read_format(move.directory);
    if (left == NULL)
        copy_write_format(move.directory, format, &later);
    return false;
}

bool relocate(struct environment *environment, const char *place, const struct halt *halt,
              struct error *error)
{
    const char *directory = environment_directory(environment);
    struct stat folder;
    if (stat(directory, &folder) == 0 && folder.st_uid != geteuid())
        return fail(error, ERROR_OPERATOR,
                    "%s belongs to another user, who could not use the copy; run as its owner",
                    directory);
    int claim = folder_claim_spares(directory);
    if (claim < 0 && errno == EWOULDBLOCK)
        return fail(error, ERROR_OPERATOR,
                    "another move is under way in this data_dir; wait for its end");
    if (claim < 0)
        return fail(error, ERROR_OPERATOR,
                    "cannot lock the folder that holds %s: %s; if its file system cannot, stop the "
                    "node, move the folder, and leave a symbolic link to it",
                    directory, strerror(errno));
    g_autofree char *spare = folder_spare(directory);
    bool moved = carry_and_tidy(
        (struct relocation){environment, directory, spare, place, NULL, halt}, error);
    close(claim);
    return moved;
}
