/* Makes DPDK's memif driver safe against a peer that dies.
 *
 * The driver handles its control socket on the EAL's interrupt thread, which unmaps the rings on a
 * disconnect with no regard for a burst that is under way. So that thread is made to hold this
 * guard whenever it is awake. The driver also panics if a client hangs up before the server's
 * hello, and blocks in connect() while a server is frozen.
 *
 * DPDK is linked statically, and the linker sends its epoll_wait, sendmsg and connect through
 * guard.c. For every thread but those marked here, they pass straight through. */
#pragma once

#include <stdbool.h>

/* After the EAL has started, and under its lock. Marks the interrupt thread. */
bool guard_install(void);

/* Marks the calling thread as one that starts a memif device, with the guard taken. The guard is
 * let go for as long as the driver waits in connect(). */
void guard_mark_thread(void);

/* Around bursts. Never blocks: false means that the device must be left alone for now. */
bool guard_try_share(void);

/* Around starting, stopping or closing a device. */
void guard_take(void);

/* After either. */
void guard_release(void);
