# Run by `cmake --install`, with the variables that CMakeLists.txt sets: installs what the program
# prints about itself, and the units and the library's description, which name the folders that they
# are installed under.
cmake_policy(VERSION 3.22)
set(UNITDIR lib/systemd/system)
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE prefix)
foreach(folder BINDIR SBINDIR DATADIR DOCDIR MANDIR LIBDIR INCLUDEDIR ZSHDIR UNITDIR)
    cmake_path(ABSOLUTE_PATH ${folder} BASE_DIRECTORY "${prefix}/")
endforeach()
file(MAKE_DIRECTORY "${made}")

macro(install_manual form folder name)
    execute_process(COMMAND "${program}" manual ${form} OUTPUT_FILE "${made}/${name}"
                    COMMAND_ERROR_IS_FATAL ANY)
    file(INSTALL "${made}/${name}" DESTINATION "${folder}")
endmacro()

macro(install_unit template name)
    configure_file("${templates}/${template}.in" "${made}/${name}" @ONLY)
    file(INSTALL "${made}/${name}" DESTINATION "${UNITDIR}")
endmacro()

install_manual(man "${MANDIR}/man1" tailrace.1)
install_manual(bash "${DATADIR}/bash-completion/completions" tailrace)
install_manual(zsh "${ZSHDIR}" _tailrace)

configure_file("${templates}/../library/libtailrace.pc.in" "${made}/libtailrace.pc" @ONLY)
file(INSTALL "${made}/libtailrace.pc" DESTINATION "${LIBDIR}/pkgconfig")

set(UNIT_SUBJECT "all nodes")
install_unit(tailrace.service tailrace.service)
set(UNIT_SUBJECT "node %i")
set(UNIT_ARGUMENT " %i")
install_unit(tailrace.service tailrace@.service)
install_unit(tailrace-appliance.service tailrace-appliance.service)

# After an install through sudo, nothing of root's may stay in the build folder.
file(REMOVE_RECURSE "${made}")
