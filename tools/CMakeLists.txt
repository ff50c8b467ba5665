foreach(tool fpq-compile fpq-opt fpq-run fpq-tables)
  add_executable(${tool} ${tool}/${tool}.cpp)
  target_link_libraries(${tool} PRIVATE FPQExecution)
endforeach()
target_sources(fpq-tables PRIVATE fpq-tables/Chips.cpp)

add_subdirectory(bench)
