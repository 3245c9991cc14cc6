/* Port numbers for what a test starts on the loopback interface. */
#pragma once

/* A port that nothing has on 127.0.0.1 to 127.0.0.9, for TCP or for UDP. It stays free while its
 * user is down: no other call gets it as long as this process lives, in any process, and it lies
 * below those that the kernel gives to outgoing connections. */
unsigned free_port(void);
