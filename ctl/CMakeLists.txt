add_floor(ctl ABOVE capture apply PACKAGES inih libcurl libmicrohttpd libsystemd ncursesw)

add_executable(tailrace cli/main.c)
target_link_libraries(tailrace PRIVATE ctl)
