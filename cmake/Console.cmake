# weir_embed_console(TARGET)
#
# Writes the files below control/console/web as the rows of a C table, which TARGET includes as
# "console.inc".
function(weir_embed_console target)
  set(root ${PROJECT_SOURCE_DIR}/control/console/web)
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${root}
       ${root}/*.html ${root}/*.css ${root}/*.js ${root}/*.svg)
  set(rows "")
  foreach(name ${names})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${root}/${name})
    file(READ ${root}/${name} hex HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" text "${hex}")
    string(APPEND rows "{\"${name}\", \"${text}\"},\n")
  endforeach()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(CONFIGURE OUTPUT ${folder}/console.inc CONTENT "@rows@" @ONLY)
  target_include_directories(${target} PRIVATE ${folder})
endfunction()
