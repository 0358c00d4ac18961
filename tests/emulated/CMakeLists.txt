cmake_minimum_required(VERSION 3.20)
project(Emulated CXX)

find_package(Tenon REQUIRED)
add_executable(serve-model ServeModel.cpp)
target_compile_features(serve-model PRIVATE cxx_std_17)
target_compile_options(serve-model PRIVATE -Wall -Wextra -pedantic -Werror)
target_link_libraries(serve-model PRIVATE Tenon::runtime)
