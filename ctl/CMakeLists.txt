add_floor(ctl ABOVE capture apply PACKAGES inih jansson)

add_executable(tailrace cli/main.c)
target_link_libraries(tailrace PRIVATE ctl)
