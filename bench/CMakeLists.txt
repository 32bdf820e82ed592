add_executable(bench_decide decide.c)
target_link_libraries(bench_decide PRIVATE weir_policy)

add_executable(bench_load load/client.c load/histogram.c load/main.c load/origin.c)
