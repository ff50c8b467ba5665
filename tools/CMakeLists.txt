foreach(tool fpq-compile fpq-opt fpq-run fpq-tables)
  add_executable(${tool} ${tool}/${tool}.cpp)
  target_link_libraries(${tool} PRIVATE FPQExecution)
endforeach()
target_link_libraries(fpq-compile PRIVATE FPQTargetIREE)

add_library(FPQPlugin MODULE fpq-plugin/Plugin.cpp)
set_target_properties(FPQPlugin PROPERTIES PREFIX "")
target_compile_definitions(FPQPlugin PRIVATE FPQ_VERSION="${PROJECT_VERSION}")
target_link_libraries(FPQPlugin PRIVATE FPQPipelines)

add_subdirectory(bench)
add_subdirectory(emulator)
