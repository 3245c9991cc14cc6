/* DPDK's environment (the EAL), which starts once in a process and is never stopped. */
#pragma once

#include "dataplane/base/error.h"

/* Every other call here, and setting up or closing a device, needs this lock. */
void eal_lock(void);
void eal_unlock(void);

/* Starts it if need be. With a PCI address it takes huge pages and probes that device alone; with
 * NULL it takes plain memory and no privileges, and can never drive a PCI device. */
bool eal_start(const char *pci_address, struct error *error);

/* A number that no earlier call gave, for names that must be unique. */
unsigned eal_serial(void);

/* Fails with "cannot `action`", what DPDK has logged since eal_lock or else the errno `code`, and
 * the fix. DPDK's log goes nowhere else. */
bool eal_fail(struct error *error, const char *action, int code, const char *fix);
