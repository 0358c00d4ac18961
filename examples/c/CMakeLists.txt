cmake_minimum_required(VERSION 3.20)
project(Embed C)

find_package(Tenon REQUIRED)

add_executable(embed embed.c)
target_link_libraries(embed PRIVATE Tenon::runtime m)

set(MODEL "" CACHE FILEPATH "An encoder to compile into the program embed-linked")
if(MODEL)
  tenon_add_model(encoder ${MODEL})
  add_executable(embed-linked embed.c)
  target_compile_definitions(embed-linked PRIVATE LINKED)
  target_link_libraries(embed-linked PRIVATE encoder m)
endif()
