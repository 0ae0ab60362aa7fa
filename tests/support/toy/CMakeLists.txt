tiletune_program(toy
  SOURCES backend.cc main.cc operator.cc stock.cc
  DEPENDS tiletune::backends tiletune::cli tiletune::daemon)
set(folder "${PROJECT_BINARY_DIR}/toy")
set_target_properties(toy PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${folder}")
file(MAKE_DIRECTORY "${folder}")
foreach(name tiletune tiletuned tiletune-worker)
  file(CREATE_LINK toy "${folder}/${name}" SYMBOLIC)
endforeach()
