/* One node's backup is a folder that is laid out like its data_dir, with a manifest.
 *
 * The manifest is JSON. It has "version", "release", "cluster", "node", "time", "queues" (each with
 * its "name", and its "place" if it had been moved), "files" (each with its "path", "size" and
 * "checksum") and a "checksum" of all that. It is written last, so a backup that has one is whole.
 */
#pragma once

#include <jansson.h>

#include "store/lmdb/copy.h"

#define MANIFEST_FILE "manifest.json"
#define BACKUP_CONFIG_FILE "tailrace.conf"
#define BACKUP_STATE "state"

/* With no queues and no files yet. A new reference. */
json_t *manifest_new(const char *cluster, const char *node);

/* Reads the file at that path within the folder, and lists it. */
bool manifest_add(json_t *manifest, const char *folder, const char *path,
                  struct copy_interest interest, struct error *error);

/* Once all the files are on disk. */
bool manifest_write(json_t *manifest, const char *folder, struct error *error);

/* A new reference. NULL if it is missing, damaged, or of a version that is not known. */
json_t *manifest_read(const char *folder, struct error *error);

/* Borrowed, or NULL. */
const json_t *manifest_file(const json_t *manifest, const char *path);

/* Of all its files. */
uint64_t manifest_size(const json_t *manifest);

/* Reads one of its files, and fails unless that is as listed. Unless `destination` is NULL, it is
 * copied there on the way, and flushed. */
bool manifest_check_file(const json_t *file, const char *folder, const char *destination,
                         struct error *error);
