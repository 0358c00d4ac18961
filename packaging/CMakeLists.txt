# What is installed: under a prefix, or in a wheel, whose package folder is then the prefix.

include(CMakePackageConfigHelpers)

set(headers ${PROJECT_SOURCE_DIR}/runtime/include/tenon.h
            ${PROJECT_SOURCE_DIR}/runtime/include/tenon.hpp)
set(op_header ${PROJECT_SOURCE_DIR}/runtime/include/tenon/op.h)
set(package_files ${CMAKE_CURRENT_SOURCE_DIR}/TenonConfig.cmake
                  ${CMAKE_CURRENT_BINARY_DIR}/TenonConfigVersion.cmake)
write_basic_package_version_file(TenonConfigVersion.cmake COMPATIBILITY SameMajorVersion)
configure_file(tenon.pc.in tenon.pc @ONLY)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME runtime)
install(TARGETS TenonRuntimeStatic TenonRuntimeShared EXPORT TenonTargets DESTINATION lib
        INCLUDES DESTINATION include)
install(FILES ${headers} DESTINATION include)
install(FILES ${op_header} DESTINATION include/tenon)
install(EXPORT TenonTargets NAMESPACE Tenon:: DESTINATION lib/cmake/Tenon)
install(FILES ${package_files} DESTINATION lib/cmake/Tenon)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tenon.pc DESTINATION lib/pkgconfig)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME others)
set(notices notices/runtime.txt)
set(notice_folder share/doc/tenon)
set(program_folder bin)
if(SKBUILD)
  list(APPEND notices notices/python.txt)
  set(notice_folder ${SKBUILD_METADATA_DIR}/licenses)
  set(program_folder .)
  install(TARGETS _runtime DESTINATION .)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/python/tenon/ DESTINATION .
          REGEX "/(__pycache__|tenon-compile|include|lib|[^/]*\\.so)$" EXCLUDE)
endif()
if(TENON_BUILD_COMPILER)
  list(APPEND notices notices/compiler.txt)
  install(TARGETS tenon-compile DESTINATION ${program_folder})
endif()
install(FILES ${notices} DESTINATION ${notice_folder})

# A checkout's package has the C library where a wheel's has it.
if(TENON_BUILD_PYTHON AND NOT SKBUILD)
  add_custom_command(OUTPUT staged COMMENT "Putting the C library into python/tenon"
    COMMAND ${CMAKE_COMMAND} -E env --unset=DESTDIR ${CMAKE_COMMAND} --install . --component runtime
            --prefix ${PROJECT_SOURCE_DIR}/python/tenon > staged
    DEPENDS TenonRuntimeStatic TenonRuntimeShared ${headers} ${op_header} ${package_files}
            tenon.pc.in)
  add_custom_target(stage-runtime ALL DEPENDS staged)
endif()
