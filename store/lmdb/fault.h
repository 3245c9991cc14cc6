/* A file that is damaged while it is mapped shows as SIGBUS, SIGSEGV or a failed assertion inside
 * LMDB. These turn that into an error. */
#pragma once

#include <lmdb.h>
#include <stdbool.h>

/* Once for each handle, before it is opened. */
void fault_watch(MDB_env *handle);

/* False if `body` met such a fault. It was then left where it stood, with all that it held. */
bool fault_survive(void (*body)(void *context), void *context);
