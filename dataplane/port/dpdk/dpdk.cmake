# DPDK's headers and processor flags reach only the files that use it.
pkg_check_modules(dpdk REQUIRED libdpdk)
list(TRANSFORM dpdk_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE dpdk_includes)
set_source_files_properties(${dpdk_sources} PROPERTIES COMPILE_OPTIONS
    "${dpdk_includes};${dpdk_CFLAGS_OTHER};-DRTE_USE_C11_MEM_MODEL")

# It is linked statically: the shared build loads every driver at start, and port/dpdk/guard.c and
# quick_start.c have to catch some of its calls. Drivers register themselves, so they are linked whole.
set(dpdk_drivers
    bus_auxiliary bus_pci bus_vdev mempool_ring common_iavf common_mlx5
    net_af_packet net_af_xdp net_memif
    net_bnxt net_e1000 net_ena net_gve net_i40e net_iavf net_ice net_igc net_ixgbe net_mlx5
    net_virtio net_vmxnet3)
set(dpdk_libraries
    security cryptodev timer hash rcu pci ethdev meter net mbuf mempool ring eal telemetry kvargs)
if(dpdk_VERSION VERSION_GREATER_EQUAL 23.11)
    list(APPEND dpdk_libraries log)
endif()
foreach(group dpdk_drivers dpdk_libraries)
    list(TRANSFORM ${group} REPLACE "(.+)" "-l:librte_\\1.a")
endforeach()
target_link_directories(dataplane PUBLIC ${dpdk_LIBRARY_DIRS})
target_link_libraries(dataplane PUBLIC
    -Wl,--whole-archive ${dpdk_drivers} ${dpdk_libraries} -Wl,--no-whole-archive
    mlx5 ibverbs xdp bpf numa bsd)
target_link_options(dataplane PUBLIC
    LINKER:--wrap=epoll_wait,--wrap=sendmsg,--wrap=connect,--undefined=__wrap_epoll_wait
    LINKER:--wrap=get_tsc_freq,--wrap=eal_cpu_socket_id,--undefined=__wrap_get_tsc_freq)
