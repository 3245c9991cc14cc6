/* Small disks that can fill up. They are in memory, in a mount namespace that only this thread and
 * the children that it starts afterwards can see, and end with them. They need root. */
#pragma once

#include <stdbool.h>

/* Makes the folder, and mounts one on it. False if this machine does not allow that. */
bool volume_mount(const char *folder, unsigned megabytes);

/* Takes all of its free space, or gives that back. */
void volume_fill(const char *folder);
void volume_relieve(const char *folder);
