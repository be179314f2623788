# find_package(Ferrule) gives:
#
#   Ferrule::ferrule       the command
#   Ferrule::cuda          the driver and ferrule.h; cuda.h comes from your toolkit
#   Ferrule_LAUNCHER       the words that run a program on Ferrule
#   CMAKE_TEST_LAUNCHER    the same, unless it is set already. From CMake 3.29 on, ctest puts them
#                          before each test that names a later executable target.
#
# FERRULE_LAUNCHER_ARGUMENTS chooses the subcommand and its options, such as "check;--chip;a100".

get_filename_component(_ferrule_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET Ferrule::ferrule)
  add_executable(Ferrule::ferrule IMPORTED)
  set_target_properties(Ferrule::ferrule PROPERTIES IMPORTED_LOCATION "${_ferrule_prefix}/bin/ferrule")
  add_library(Ferrule::cuda SHARED IMPORTED)
  set_target_properties(Ferrule::cuda PROPERTIES
    IMPORTED_LOCATION "${_ferrule_prefix}/lib/ferrule/libcuda.so.1"
    IMPORTED_SONAME libcuda.so.1
    INTERFACE_INCLUDE_DIRECTORIES "${_ferrule_prefix}/include"
    INTERFACE_LINK_LIBRARIES "$<TARGET_NAME_IF_EXISTS:CUDA::toolkit>")
endif()

set(FERRULE_LAUNCHER_ARGUMENTS run CACHE STRING "The subcommand and options of ferrule for tests")
set(Ferrule_LAUNCHER "${_ferrule_prefix}/bin/ferrule" ${FERRULE_LAUNCHER_ARGUMENTS} --)
if(NOT DEFINED CMAKE_TEST_LAUNCHER)
  set(CMAKE_TEST_LAUNCHER ${Ferrule_LAUNCHER})
endif()
unset(_ferrule_prefix)
