cmake_minimum_required(VERSION 3.22)
project(tailrace VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
# Assertions guard the promises, so they stay on in production: no NDEBUG.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_FLAGS_RELEASE "-O2")

option(TAILRACE_TESTS "Build the tests and benchmarks" ON)
option(TAILRACE_WERROR "Treat warnings as errors" OFF)
set(TAILRACE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

add_compile_definitions(_GNU_SOURCE TAILRACE_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes)
if(TAILRACE_WERROR)
    add_compile_options(-Werror)
endif()
if(TAILRACE_SANITIZE)
    add_compile_options(-O1 -fsanitize=${TAILRACE_SANITIZE} -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${TAILRACE_SANITIZE})
endif()
include_directories(${PROJECT_SOURCE_DIR})

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# One static library for each floor, from every source below the calling folder. A floor links
# only the floors under it and the system libraries that it names.
function(add_floor name)
    cmake_parse_arguments(FLOOR "" "" "ABOVE;PACKAGES" ${ARGN})
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
    list(FILTER sources EXCLUDE REGEX "/main\\.c$")
    add_library(${name} STATIC ${sources})
    target_link_libraries(${name} PUBLIC ${FLOOR_ABOVE})
    if(FLOOR_PACKAGES)
        pkg_check_modules(${name}_packages REQUIRED IMPORTED_TARGET GLOBAL ${FLOOR_PACKAGES})
        target_link_libraries(${name} PUBLIC PkgConfig::${name}_packages)
    endif()
endfunction()

add_subdirectory(dataplane)
add_subdirectory(store)
add_subdirectory(capture)
add_subdirectory(apply)
if(TAILRACE_TESTS)
    add_subdirectory(tests)
endif()
