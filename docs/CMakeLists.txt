# The generated pages are kept in the source tree, so that they can be read
# without a build. `fpq-docs` rewrites them, and a test finds a stale one.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/reference)
set(tablegen ${PROJECT_BINARY_DIR}/include/fpq)
get_property(pass_pages GLOBAL PROPERTY FPQ_PASS_PAGES)

add_custom_target(FPQReference ALL
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND ${CMAKE_COMMAND} -E copy ${tablegen}/Dialect/Reference.md ${generated}/dialect.md
  COMMAND ${CMAKE_COMMAND} -E cat ${CMAKE_CURRENT_SOURCE_DIR}/passes.md.in ${pass_pages}
          > ${generated}/passes.md
  DEPENDS FPQIncGen)

add_custom_target(fpq-docs
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${generated} reference
  COMMAND fpq-tables > reference/value-grids.svg
  COMMAND fpq-tables formats.md > ${CMAKE_CURRENT_BINARY_DIR}/formats.md
  COMMAND fpq-tables gpu.md > ${CMAKE_CURRENT_BINARY_DIR}/gpu.md
  COMMAND ${CMAKE_COMMAND} -E copy
          ${CMAKE_CURRENT_BINARY_DIR}/formats.md ${CMAKE_CURRENT_BINARY_DIR}/gpu.md .
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS FPQReference)
