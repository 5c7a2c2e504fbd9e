# Unity builds shorten the build. Two of the generated libraries do not support them.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
add_compile_options(-w)  # concatenated sources repeat their declarations
cmake_language(DEFER CALL set_target_properties
  ${PROJECT_NAME}__rosidl_generator_c ${PROJECT_NAME}__rosidl_typesupport_introspection_cpp
  PROPERTIES UNITY_BUILD OFF)
