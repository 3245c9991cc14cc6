/* A made-up machine, as a tree of files, for deploy/appliance and for `check`.
 *
 * It has cores 0-3 on NUMA node 0 and 4-7 on node 1. MACHINE_UPLINK is eth0, with the default
 * route. MACHINE_NIC is eth1, on node 1, with no route. MACHINE_DISK is no network device.
 * Interrupt 30 is on every core, 31 on core 5, and 32 on core 0. Its `udevadm settle` plays the
 * kernel, by acting on what was written to the drivers' `bind` and `unbind`. */
#pragma once

#include "tests/system/shop.h"

#define MACHINE_UPLINK "0000:01:00.0"
#define MACHINE_NIC "0000:3b:00.0"
#define MACHINE_DISK "0000:5e:00.0"
#define MACHINE_NIC_FOLDER "sys/bus/pci/devices/" MACHINE_NIC
#define MACHINE_PAGES "sys/devices/system/node/node1/hugepages/hugepages-2048kB"

/* Makes it, with those lines for node east in etc/tailrace/tailrace.conf. A test has one. */
void machine_make(const char *settings);
void machine_configure(const char *settings);

/* Paths are relative to its root. A text is written with a line end, and read without. */
const char *machine_path(const char *path);
const char *machine_read(const char *path);
void machine_write(const char *path, const char *text);
void machine_link(const char *path, const char *target);
bool machine_has(const char *path);

/* Each builds an interface on another, or adds a route through one. */
void machine_stack(const char *lower, const char *upper);
void machine_route(const char *interface, bool is_default);
void machine_route6(const char *interface, bool is_default);

/* Every name, link and content in it, for comparing. */
const char *machine_picture(void);

/* Runs deploy/appliance on it, and requires that exit status. Returns the output and the errors. */
#define machine_appliance(status, ...) machine_appliance_with(status, STRINGS(__VA_ARGS__))
const char *machine_appliance_with(int status, const char *const *words);
