add_fpq_library(FPQExecution
  AheadOfTime.cpp
  Checkpoint.cpp
  Executable.cpp
  Image.cpp
  Jit.cpp
  ModuleFile.cpp
  PerfMap.cpp
  Profile.cpp
  Library/Exports.cpp
  Library/Header.cpp
  Library/SideFile.cpp
  LINK_LIBS FPQPipelines
)

set(array_header ${PROJECT_SOURCE_DIR}/include/fpq-c/Array.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${array_header})
file(READ ${array_header} text)
file(CONFIGURE OUTPUT ArrayHeader.inc CONTENT "R\"(@text@)\"" @ONLY)
target_include_directories(FPQExecution PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
