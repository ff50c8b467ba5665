find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3 REQUIRED CONFIG)

# With nanobind's backend apart, one binary serves every version of Python.
nanobind_add_module(FPQPython NB_SUPPRESS_WARNINGS
  BACKEND_MODULE nanobind_backend BACKEND_PYPI nanobind_backend
  native/Arrays.cpp
  native/CallerMemory.cpp
  native/Codec.cpp
  native/Layers.cpp
  native/Module.cpp
  native/Native.cpp
  native/Types.cpp
)
target_link_libraries(FPQPython PRIVATE FPQ)

# The package in the build tree is links to its sources, around that module.
set(package ${CMAKE_CURRENT_BINARY_DIR}/fpq)
set_target_properties(FPQPython PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS fpq/*)
foreach(path ${sources} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()
