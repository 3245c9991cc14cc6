# What `cmake --install` puts where. It needs only the target `tailrace` to be built.
include(GNUInstallDirs)
set(TAILRACE_ZSH_FOLDER ${CMAKE_INSTALL_DATADIR}/zsh/site-functions CACHE STRING
    "Where zsh's completions are installed")
set(shared ${CMAKE_INSTALL_DATADIR}/tailrace)

add_dependencies(tailrace libtailrace)
install(TARGETS tailrace libtailrace)
install(FILES ${PROJECT_SOURCE_DIR}/dataplane/client/tailrace.h TYPE INCLUDE)
install(FILES library/consumer.c DESTINATION ${shared}/examples)
install(PROGRAMS appliance TYPE SBIN RENAME tailrace-appliance)
install(DIRECTORY systemd/drop-ins monitoring DESTINATION ${shared})
install(FILES systemd/tailrace.sysusers DESTINATION lib/sysusers.d RENAME tailrace.conf)
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)

add_executable(example_consumer library/consumer.c)
target_link_libraries(example_consumer PRIVATE libtailrace)

# The rest is made at install time, when `--prefix` is known.
install(CODE "
    set(program \"$<TARGET_FILE:tailrace>\")
    set(templates \"${CMAKE_CURRENT_SOURCE_DIR}/systemd\")
    set(made \"${CMAKE_CURRENT_BINARY_DIR}/made\")
    set(BINDIR \"${CMAKE_INSTALL_BINDIR}\")
    set(SBINDIR \"${CMAKE_INSTALL_SBINDIR}\")
    set(DATADIR \"${CMAKE_INSTALL_DATADIR}\")
    set(DOCDIR \"${CMAKE_INSTALL_DOCDIR}\")
    set(MANDIR \"${CMAKE_INSTALL_MANDIR}\")
    set(LIBDIR \"${CMAKE_INSTALL_LIBDIR}\")
    set(INCLUDEDIR \"${CMAKE_INSTALL_INCLUDEDIR}\")
    set(VERSION \"${PROJECT_VERSION}\")
    set(ZSHDIR \"${TAILRACE_ZSH_FOLDER}\")")
install(SCRIPT install_generated.cmake)
