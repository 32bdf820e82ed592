# Files that are built into the program, as the rows of C tables.

# Sets OUT to the file's bytes as a string literal. A change to the file runs CMake again.
function(weir_literal out file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" text "${hex}")
  set(${out} "\"${text}\"" PARENT_SCOPE)
endfunction()

# Lets TARGET include ROWS as NAME.
function(weir_table target name rows)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(CONFIGURE OUTPUT ${folder}/${name} CONTENT "@rows@" @ONLY)
  target_include_directories(${target} PRIVATE ${folder})
endfunction()

function(weir_embed_presets target)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/presets/*.yaml)
  set(rows "")
  foreach(file ${files})
    get_filename_component(name ${file} NAME_WLE)
    weir_literal(text ${file})
    string(APPEND rows "{\"${name}\", \"preset:${name}\", ${text}},\n")
  endforeach()
  weir_table(${target} presets.inc "${rows}")
endfunction()

function(weir_embed_console target)
  set(root ${PROJECT_SOURCE_DIR}/control/console/web)
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${root}
       ${root}/*.html ${root}/*.css ${root}/*.js ${root}/*.svg)
  set(rows "")
  foreach(name ${names})
    weir_literal(text ${root}/${name})
    string(APPEND rows "{\"${name}\", ${text}},\n")
  endforeach()
  weir_table(${target} console.inc "${rows}")
endfunction()
