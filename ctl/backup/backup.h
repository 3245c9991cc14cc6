/* Taking one node's backup (manifest.h). */
#pragma once

#include "ctl/backup/manifest.h"
#include "ctl/node/node.h"

/* Makes the folder for its owner alone, and fails unless it is new or empty. */
bool backup_make_folder(const char *folder, struct error *error);

/* Into `folder`, which is new or empty. The site's data_dir is open, and `node` is NULL if it is
 * stopped. Blocks. Returns the manifest as a new reference. */
json_t *backup_take(const struct site *site, struct node *node, const char *folder,
                    struct copy_interest interest, struct error *error);
