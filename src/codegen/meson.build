fast_runtime = custom_target('fast.bc',
  input: whole_runtime,
  output: 'fast.bc',
  command: [executable('trim', 'trim.c', dependencies: llvm, c_args: '-fno-sanitize=all'), '@INPUT@', '@OUTPUT@'],
)
sources += custom_target('runtime_files.c',
  input: [runtime_object, fast_runtime],
  output: 'runtime_files.c',
  command: [embed, 'runtime_files', '@INPUT@'],
  capture: true,
)
sources += files(
  'access.c',
  'build.c',
  'code.c',
  'expr.c',
  'function.c',
  'image.c',
  'layout.c',
  'stmt.c',
)
