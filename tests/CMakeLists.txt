pkg_check_modules(criterion REQUIRED IMPORTED_TARGET criterion)

# One program for each floor, from every *_test.c in the folder that mirrors it.
foreach(floor dataplane store capture apply ctl)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${floor}/*.c)
    list(FILTER sources EXCLUDE REGEX "/main\\.c$")
    if(sources)
        add_executable(${floor}_tests ${sources})
        target_link_libraries(${floor}_tests PRIVATE ${floor} PkgConfig::criterion)
    endif()
endforeach()
