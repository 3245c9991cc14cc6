/* The port on a DPDK ethdev: one queue each way, polled in bursts. */
#include <glib.h>
#include <rte_dev.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <rte_pci.h>

#include "dataplane/base/log.h"
#include "dataplane/port/doze.h"
#include "dataplane/port/dpdk/eal.h"
#include "dataplane/port/dpdk/guard.h"
#include "dataplane/port/dpdk/memif.h"
#include "dataplane/port/ethernet.h"

enum {
    BURST_LIMIT = 64,
    DESCRIPTOR_COUNT = 2048,
    /* A device that copies frames holds no buffers, and few stay in the processor's cache. Any
     * other fills both of its queues with them. */
    COPYING_POOL_SIZE = 3 * BURST_LIMIT - 1,
    POOL_SIZE = 8191,
};

struct dpdk_port {
    struct port port;
    bool is_pci;
    bool copies;
    char *name; /* As DPDK knows it. */
    struct rte_device *probed;
    uint16_t device;
    struct rte_mempool *pool;
    struct memif *memif; /* NULL for other devices. */
    struct ethernet *ethernet;
    enum udp_checksum checksum;
    bool refusal_logged;
    struct doze doze;

    uint16_t outgoing_count;
    uint16_t incoming_count;
    struct rte_mbuf *outgoing[BURST_LIMIT];
    struct rte_mbuf *incoming[BURST_LIMIT];
    struct datagram received[BURST_LIMIT];
};

/* ---- Moving frames ---- */

/* Returns how many of the frames the device can take. */
static uint16_t ask_for_checksums(struct dpdk_port *self)
{
    for (unsigned index = 0; index < self->outgoing_count; index++) {
        struct rte_mbuf *frame = self->outgoing[index];
        const uint8_t *bytes = rte_pktmbuf_mtod(frame, const uint8_t *);
        if (load_be16(bytes + offsetof(struct ether_header, ether_type)) != ETHERTYPE_IP)
            continue;
        frame->ol_flags |= RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_UDP_CKSUM;
        frame->l2_len = ETHER_HDR_LEN;
        frame->l3_len = IP_HEADER_SIZE;
    }
    uint16_t ready = rte_eth_tx_prepare(self->device, 0, self->outgoing, self->outgoing_count);
    if (ready < self->outgoing_count && !self->refusal_logged)
        log_warning("frame_dropped", self->name,
                    "the driver refuses to checksum a frame, which is dropped: %s; if the link "
                    "stays down, use another device or a kernel socket",
                    rte_strerror(rte_errno));
    self->refusal_logged |= ready < self->outgoing_count;
    return ready;
}

static bool flush_frames(void *argument)
{
    struct dpdk_port *self = argument;
    uint16_t count = self->outgoing_count;
    uint16_t sent = 0;
    if (count > 0 && (self->memif == NULL || memif_enter(self->memif))) {
        uint16_t ready = self->checksum == UDP_CHECKSUM_OFFLOADED ? ask_for_checksums(self) : count;
        sent = rte_eth_tx_burst(self->device, 0, self->outgoing, ready);
        if (self->memif != NULL)
            memif_leave();
    }
    rte_pktmbuf_free_bulk(self->outgoing + sent, (unsigned)(count - sent));
    self->outgoing_count = 0;
    return sent == count;
}

static uint8_t *claim_frame(void *argument, size_t size)
{
    struct dpdk_port *self = argument;
    if (self->outgoing_count == BURST_LIMIT)
        flush_frames(self);
    struct rte_mbuf *frame = rte_pktmbuf_alloc(self->pool);
    if (frame == NULL)
        return NULL;
    self->outgoing[self->outgoing_count++] = frame;
    return (uint8_t *)rte_pktmbuf_append(frame, (uint16_t)size);
}

static void fetch_frames(struct dpdk_port *self)
{
    rte_pktmbuf_free_bulk(self->incoming, self->incoming_count);
    self->incoming_count = 0;
    if (self->memif != NULL && !memif_enter(self->memif))
        return;
    self->incoming_count = rte_eth_rx_burst(self->device, 0, self->incoming, BURST_LIMIT);
    if (self->memif != NULL)
        memif_leave();
}

static unsigned dpdk_receive(struct port *port, uint64_t now, const struct datagram **datagrams)
{
    struct dpdk_port *self = (struct dpdk_port *)port;
    if (port->was_routine)
        doze_withdraw_news(&self->doze);
    fetch_frames(self);
    unsigned count = 0;
    for (unsigned index = 0; index < self->incoming_count; index++) {
        const struct rte_mbuf *frame = self->incoming[index];
        struct slice bytes = {rte_pktmbuf_mtod(frame, const uint8_t *), frame->data_len};
        count += ethernet_receive(self->ethernet, bytes, &self->received[count], now);
    }
    /* A full burst of other people's frames may have ours behind it. */
    if (self->incoming_count == BURST_LIMIT)
        doze_note_traffic(&self->doze, 1, now);
    doze_note_received(&self->doze, self->received, count, now);
    ethernet_poll(self->ethernet, now);
    *datagrams = self->received;
    return count;
}

static void dpdk_send(struct port *port, uint64_t now, const struct datagram *datagrams,
                      unsigned count)
{
    struct dpdk_port *self = (struct dpdk_port *)port;
    for (unsigned index = 0; index < count; index++)
        ethernet_send(self->ethernet, &datagrams[index], now);
    flush_frames(self);
    doze_note_traffic(&self->doze, count, now);
}

static void dpdk_rest(struct port *port, uint64_t now, struct rest *rest)
{
    rest_no_later_than(rest, now + doze_span(&((struct dpdk_port *)port)->doze, now));
}

/* ---- Opening and closing ---- */

/* Under the EAL's lock. Takes a port at any point of its opening. */
static void dismantle(struct dpdk_port *self)
{
    memif_stop_calling(self->memif);
    rte_pktmbuf_free_bulk(self->incoming, self->incoming_count);
    if (self->probed != NULL) {
        if (self->memif != NULL)
            guard_take();
        rte_eth_dev_stop(self->device);
        rte_eth_dev_close(self->device);
        rte_dev_remove(self->probed);
        if (self->memif != NULL)
            guard_release();
    }
    rte_mempool_free(self->pool);
    memif_free(self->memif);
    ethernet_free(self->ethernet);
    g_free(self->name);
    g_free(self);
}

static void dpdk_close(struct port *port)
{
    eal_lock();
    dismantle((struct dpdk_port *)port);
    eal_unlock();
}

/* DPDK picks a virtual device's driver by the start of its name. A suffix lets two nodes of one
 * process use the same name. */
static bool identify(struct dpdk_port *self, const char *name, struct error *error)
{
    struct rte_pci_addr address;
    self->is_pci = rte_pci_addr_parse(name, &address) == 0;
    if (self->is_pci) {
        self->name = g_malloc0(PCI_PRI_STR_SIZE + 1);
        rte_pci_device_name(&address, self->name, PCI_PRI_STR_SIZE);
        return true;
    }
    self->name = g_strdup_printf("%s_%u", name, eal_serial());
    self->port.needs_single_datagrams = g_str_has_prefix(name, "net_af_");
    self->copies = g_str_has_prefix(name, "net_memif") || g_str_has_prefix(name, "net_af_packet");
    return self->copies || g_str_has_prefix(name, "net_af_xdp") ||
           fail(error, ERROR_USAGE,
                "it is not a device that Tailrace knows; write a PCI address such as 0000:3b:00.0, "
                "or net_memif0, net_af_packet0 or net_af_xdp0 with its arguments");
}

static const char *fix_for(const struct dpdk_port *self)
{
    if (self->is_pci)
        return "check the address and the driver with `dpdk-devbind.py --status`, and that huge "
               "pages are reserved";
    if (self->memif != NULL)
        return "write it as net_memif0,role=server,socket=PATH,socket-abstract=no, in a folder "
               "that exists, and with role=client at the other end";
    return "name an interface that exists with iface=NAME, and run as root";
}

static bool probe(struct dpdk_port *self, const char *description, struct error *error)
{
    /* The first PCI device was probed when the EAL started. */
    bool present = rte_eth_dev_get_port_by_name(self->name, &self->device) == 0;
    struct rte_eth_dev_info information;
    int code = present ? 0 : rte_dev_probe(description);
    if (code == 0)
        code = rte_eth_dev_get_port_by_name(self->name, &self->device);
    if (code == 0)
        code = rte_eth_dev_info_get(self->device, &information);
    if (code != 0)
        return eal_fail(error, "open it", -code, fix_for(self));
    struct rte_eth_dev_owner owner = {.name = "tailrace"};
    if (rte_eth_dev_owner_new(&owner.id) != 0 || rte_eth_dev_owner_set(self->device, &owner) != 0)
        return fail(error, ERROR_USAGE, "another node uses it; give each node a device of its own");
    self->probed = information.device;
    if (self->memif != NULL)
        self->checksum = UDP_CHECKSUM_OMITTED;
    else if ((information.tx_offload_capa & RTE_ETH_TX_OFFLOAD_UDP_CKSUM) != 0)
        self->checksum = UDP_CHECKSUM_OFFLOADED;
    return true;
}

/* It has no cache, which only the EAL's own threads would get. One thread at a time uses it. */
static struct rte_mempool *make_pool(const struct dpdk_port *self, int socket)
{
    g_autofree char *name = g_strdup_printf("frames%u", eal_serial());
    /* Without huge pages, buffers are otherwise spread out to keep each within a page. af_xdp
     * takes them to be packed, and silently drops frames in those beyond the end it reckons. */
    unsigned flags = self->is_pci ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG;
    flags |= self->copies ? RTE_MEMPOOL_F_SP_PUT | RTE_MEMPOOL_F_SC_GET : 0;
    return rte_mempool_create(name, self->copies ? COPYING_POOL_SIZE : POOL_SIZE,
                              sizeof(struct rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE, 0,
                              sizeof(struct rte_pktmbuf_pool_private), rte_pktmbuf_pool_init, NULL,
                              rte_pktmbuf_init, NULL, socket, flags);
}

/* Returns 0 or a negated errno. */
static int configure(struct dpdk_port *self)
{
    int socket = rte_eth_dev_socket_id(self->device);
    self->pool = make_pool(self, socket);
    if (self->pool == NULL)
        return -rte_errno;
    uint16_t receive_size = DESCRIPTOR_COUNT;
    uint16_t send_size = DESCRIPTOR_COUNT;
    struct rte_eth_conf settings = {0};
    if (self->checksum == UDP_CHECKSUM_OFFLOADED)
        settings.txmode.offloads = RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
    int code = rte_eth_dev_configure(self->device, 1, 1, &settings);
    if (code == 0)
        code = rte_eth_dev_adjust_nb_rx_tx_desc(self->device, &receive_size, &send_size);
    if (code == 0)
        code = rte_eth_rx_queue_setup(self->device, 0, receive_size, (unsigned)socket, NULL,
                                      self->pool);
    if (code == 0)
        code = rte_eth_tx_queue_setup(self->device, 0, send_size, (unsigned)socket, NULL);
    return code;
}

static bool bring_up(struct dpdk_port *self, const char *description, struct error *error)
{
    if (!probe(self, description, error))
        return false;
    int code = configure(self);
    if (code == 0 && self->memif != NULL)
        code = memif_start(self->memif, self->device) ? 0 : -EIO;
    else if (code == 0)
        code = rte_eth_dev_start(self->device);
    return code == 0 || eal_fail(error, "start it", -code, fix_for(self));
}

/* A server listens from the moment that it is probed, and must hear no client until it has queues.
 */
static bool bring_up_memif(struct dpdk_port *self, const char *description, struct error *error)
{
    if (!guard_install())
        return eal_fail(error, "set an alarm", ENOMEM, "raise `ulimit -n`");
    guard_take();
    bool up = bring_up(self, description, error);
    guard_release();
    return up;
}

static bool open_device(struct dpdk_port *self, const char *device, struct error *error)
{
    const char *arguments = device + strcspn(device, ",");
    g_autofree char *name = g_strndup(device, (size_t)(arguments - device));
    if (!identify(self, name, error))
        return false;
    if (g_str_has_prefix(name, "net_memif") &&
        (self->memif = memif_prepare(arguments, error)) == NULL)
        return false;
    if (self->memif != NULL)
        arguments = memif_arguments(self->memif);
    g_autofree char *description = g_strconcat(self->name, arguments, NULL);
    if (!eal_start(self->is_pci ? description : NULL, error))
        return false;
    return self->memif != NULL ? bring_up_memif(self, description, error)
                               : bring_up(self, description, error);
}

bool port_check_dpdk(struct error *error)
{
    (void)error;
    return true;
}

struct port *port_open_dpdk(const struct dpdk_options *options, struct error *error)
{
    static const struct port_operations operations = {dpdk_receive, dpdk_send, dpdk_rest,
                                                      dpdk_close, NULL};
    struct ethernet_route route;
    if (!ethernet_route_parse(options, &route, error))
        return NULL;
    struct dpdk_port *self = g_new0(struct dpdk_port, 1);
    self->port = (struct port){.operations = &operations, .address = route.own};
    eal_lock();
    if (!open_device(self, options->device, error)) {
        fail_within(error, "device %s", options->device);
        dismantle(self);
        eal_unlock();
        return NULL;
    }
    struct ethernet_device device = {
        .self = self, .claim = claim_frame, .flush = flush_frames, .checksum = self->checksum};
    self->port.is_local = self->memif != NULL;
    struct rte_ether_addr hardware = {0};
    rte_eth_macaddr_get(self->device, &hardware);
    memcpy(device.hardware, hardware.addr_bytes, sizeof device.hardware);
    self->ethernet = ethernet_new(&route, &device);
    eal_unlock();
    return &self->port;
}
