# ferrule run -- cmake -B build    # "native" asks the GPU what it is,
# ferrule run -- cmake --build build    # and so does nvcc
# ctest --test-dir build
cmake_minimum_required(VERSION 3.29)
set(CMAKE_CUDA_ARCHITECTURES native CACHE STRING "")
project(example CXX CUDA)

find_package(Ferrule REQUIRED)
enable_testing()

add_executable(histogram histogram.cu)
target_compile_options(histogram PRIVATE -lineinfo)
add_test(NAME histogram COMMAND histogram)
