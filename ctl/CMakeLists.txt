add_floor(ctl ABOVE capture apply PACKAGES inih)

add_executable(tailrace cli/main.c)
target_link_libraries(tailrace PRIVATE ctl)
