# What `cmake --install` puts where. It needs only the target `tailrace` to be built.
include(GNUInstallDirs)
set(TAILRACE_ZSH_FOLDER ${CMAKE_INSTALL_DATADIR}/zsh/site-functions CACHE STRING
    "Where zsh's completions are installed")
set(shared ${CMAKE_INSTALL_DATADIR}/tailrace)

install(TARGETS tailrace)
install(PROGRAMS appliance TYPE SBIN RENAME tailrace-appliance)
install(DIRECTORY systemd/drop-ins monitoring DESTINATION ${shared})
install(FILES systemd/tailrace.sysusers DESTINATION lib/sysusers.d RENAME tailrace.conf)
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)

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
    set(ZSHDIR \"${TAILRACE_ZSH_FOLDER}\")")
install(SCRIPT install_generated.cmake)
