add_floor(dataplane ABOVE Threads::Threads
    PACKAGES glib-2.0 liblz4 libzstd libisal libxxhash gmp gnutls libngtcp2 libngtcp2_crypto_gnutls)

file(GLOB dpdk_sources CONFIGURE_DEPENDS port/dpdk/*.c)
if(TAILRACE_DPDK)
    include(port/dpdk/dpdk.cmake)
else()
    set_source_files_properties(${dpdk_sources} PROPERTIES HEADER_FILE_ONLY ON)
    set_source_files_properties(port/no_dpdk.c PROPERTIES COMPILE_DEFINITIONS TAILRACE_WITHOUT_DPDK)
endif()
target_link_libraries(dataplane PUBLIC m)

# libtailrace, for applications. It shares a few sources with the floor, and none of its libraries
# but GLib.
pkg_check_modules(glib REQUIRED IMPORTED_TARGET glib-2.0)
file(GLOB client_sources CONFIGURE_DEPENDS client/*.c)
add_library(libtailrace SHARED ${client_sources} base/bytes.c)
set_target_properties(libtailrace PROPERTIES OUTPUT_NAME tailrace VERSION ${PROJECT_VERSION}
    SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
target_include_directories(libtailrace INTERFACE client)
target_link_libraries(libtailrace PRIVATE PkgConfig::glib)
target_link_options(libtailrace PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/client/exports.map)
